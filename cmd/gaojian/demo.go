package main

import (
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/web"
)

var demoGuide = template.Must(template.New("").Parse(`
Gaojian is serving {{.URL}}. Each of these links signs a browser in, once, within the hour:
{{range .Links}}
{{.Page}}:
{{.Link}}
{{end}}
For another link, run: {{.Command}} login --role creator --mid {{.MID}}

In another terminal, try:

  CREATOR={{.Creator}}
  REVIEWER={{.Reviewer}}

  # A viewer reads an archive.
  curl {{.URL}}/v1/public/archives/{{.Open}}

  # Creator {{.MID}} lists their three most viewed.
  curl -H "Authorization: Bearer $CREATOR" '{{.URL}}/v1/creators/{{.MID}}/archives?order_by=view+desc&page_size=3'

  # They submit another.
  curl -H "Authorization: Bearer $CREATOR" {{.URL}}/v1/archives -d '{"title": "My first video", "parts": [{"filename": "first.mp4"}]}'

  # A reviewer approves one that is waiting.
  curl -H "Authorization: Bearer $REVIEWER" {{.URL}}/v1/archives/{{.Waiting}}:review -d '{"revision": 1, "verdict": "VERDICT_APPROVE"}'

  # The command line finds this server by itself.
  {{.Command}} archive list {{.MID}} --query 猫
  {{.Command}} verify

`))

type demoLink struct {
	Page, Link string
	person     auth.Principal
}

func showDemo(e *env, instance *server.Instance) error {
	demo, err := instance.SeedDemo(e)
	if err != nil {
		return err
	}
	guide := struct {
		URL, Creator, Reviewer, Open, Waiting, Command string
		MID                                            int64
		Links                                          []demoLink
	}{URL: instance.Address.URL(), Open: demo.Open.BVID(), Waiting: demo.Waiting.BVID(), MID: int64(demo.MID), Command: "gaojian"}

	if strings.Contains(os.Args[0], "go-build") {
		guide.Command = "go run ./cmd/gaojian"
	}
	if filepath.Clean(e.dataDir) != "gaojian-data" {
		guide.Command += " --data '" + strings.ReplaceAll(instance.Config.DataDir, "'", `'\''`) + "'"
	}
	if guide.Creator, err = instance.Keyring.Issue(auth.Principal{Role: auth.Creator, MID: demo.MID, Channel: "web"}, 24*time.Hour); err != nil {
		return err
	}
	if guide.Reviewer, err = instance.Keyring.Issue(auth.Principal{Role: auth.Reviewer, Subject: "demo"}, 24*time.Hour); err != nil {
		return err
	}
	for _, link := range []demoLink{
		{Page: "The creator's studio", person: auth.Principal{Role: auth.Creator, MID: demo.MID}},
		{Page: "The review queue", person: auth.Principal{Role: auth.Reviewer, Subject: "demo"}},
		{Page: "Operations", person: auth.Principal{Role: auth.Admin, Subject: "demo"}},
	} {
		if link.Link, err = web.SignInLink(instance.Keyring, instance.PublicURL, link.person, web.MaxLinkLife); err != nil {
			return err
		}
		guide.Links = append(guide.Links, link)
	}
	return demoGuide.Execute(e.stdout, guide)
}
