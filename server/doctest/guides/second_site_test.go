package guides_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestSecondSite(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/second-site.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Sh("gaojian serve --demo")
	home, err := server.FindServer(filepath.Join(g.Dir, "gaojian-data"))
	testenv.OK(t, err)
	g.Replace("https://gaojian.example:8080", home.URL())
	g.Replace("THE_TOKEN", g.Through("gaojian token").Want(`\S+`))

	g.Sh("export GAOJIAN_DATA=site")
	g.Rest()
	testenv.Eventually(t, func() error {
		if reply := g.Sh("curl --no-fail localhost:8080/v1/public/archives/1099511627777").String(); !strings.Contains(reply, `"title"`) {
			return errors.New(reply)
		}
		return nil
	})
}
