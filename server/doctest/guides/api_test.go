package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestAPI(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/api.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Sh("gaojian serve")
	g.Through("curl").Want(`"state": ?"STATE_IN_REVIEW"`)
}
