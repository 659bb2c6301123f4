package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestReadModels(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/read-models.md")
	g.Sh("gaojian serve --demo")
	g.Through("rebuild list").Want(`Rebuilt list from [1-9]\d* archives`)
	g.Through("rebuild public").Want("rebuild-public")
	g.Through("gaojian verify").Want(" 0 findings")
	g.Through("--repair").Want(" 0 repaired")
	g.Through("gaojian status").Want(`(?m)^public +0 `)
}

func TestInteractions(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/interactions.md")
	g.Write("one.csv", "aid,mid,title,counts.like\n170001,7,A video,3\n")
	g.Sh("gaojian serve --merge-window 50ms; gaojian import one.csv")
	g.Through("/v1/interactions").Want(`\{\}`)
	g.Sh(`until curl --no-fail localhost:8080/v1/public/archives/170001 | jq -e '.counts.view == "40"'; do :; done`)
	g.Through("/v1/public").Want(`(?s)"view": "40".*"like": "2"`)
}
