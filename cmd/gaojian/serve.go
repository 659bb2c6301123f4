package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/demo"
	"github.com/gaojian/gaojian/web"
)

type serveCmd struct {
	server.Config `embed:""`

	Demo      bool   `help:"Fill an empty store with sample archives, and print what to try."`
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	LogFormat string `default:"text" enum:"text,json" help:"text or json."`
}

func (c *serveCmd) Run(e *env) error {
	if c.Demo && c.Home != "" {
		return errors.New("--demo fills a store, and a second site has none")
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(e.stderr, options))
	if c.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(e.stderr, options))
	}

	defer server.ReserveHeap()()
	c.DataDir = e.dataDir
	instance, err := server.Open(e, c.Config, log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(e)
	defer stop()
	if c.Demo {
		if err = showDemo(e, instance); err != nil {
			stop()
		}
	}
	return errors.Join(err, instance.Run(ctx))
}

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
{{- if .Video}}

  # It uploads a video: here a sample's, or else any of your own.
  curl -o gaojian-sample.mp4 {{.URL}}{{.Video}}
  {{.Command}} archive submit --mid {{.MID}} --file gaojian-sample.mp4
{{- end}}

`))

type demoLink struct {
	Page, Link string
	person     auth.Principal
}

func showDemo(e *env, instance *server.Instance) error {
	samples, err := demo.Seed(e, instance.Store, instance.Commands, instance.Uploads)
	if err != nil {
		return err
	}
	guide := struct {
		URL, Creator, Reviewer, Open, Waiting, Video, Command string
		MID                                                   int64
		Links                                                 []demoLink
	}{URL: instance.Address.URL(), Open: samples.Open.BVID(), Waiting: samples.Waiting.BVID(), Video: samples.Video, MID: int64(samples.MID), Command: "gaojian"}

	if strings.Contains(os.Args[0], "go-build") {
		guide.Command = "go run ./cmd/gaojian"
	}
	if filepath.Clean(e.dataDir) != "gaojian-data" {
		guide.Command += " --data '" + strings.ReplaceAll(instance.Config.DataDir, "'", `'\''`) + "'"
	}
	if guide.Creator, err = instance.Keyring.Issue(auth.Principal{Role: auth.Creator, MID: samples.MID, Channel: "web"}, 24*time.Hour); err != nil {
		return err
	}
	if guide.Reviewer, err = instance.Keyring.Issue(auth.Principal{Role: auth.Reviewer, Subject: "demo"}, 24*time.Hour); err != nil {
		return err
	}
	for _, link := range []demoLink{
		{Page: "The creator's studio", person: auth.Principal{Role: auth.Creator, MID: samples.MID}},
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
