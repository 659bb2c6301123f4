package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/internal/doctest"
)

func TestCLI(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/cli.md")
	g.Replace("BVID", g.Through("archive submit").Want(`BV\w{10}`))
	g.Sh("gaojian verify")
	g.Through("archive list").Want("橘猫的一天")
	g.Through("archive approve").Want("open")
	g.Sh(`gaojian verify; curl localhost:8080/v1/public/archives/BVID | jq -r .title`).Want("^橘猫的一天\n$")
}
