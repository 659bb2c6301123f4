package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestBulk(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/bulk.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Export("GAOJIAN_YES", "true") // There is no terminal to ask at.
	g.Write("archives.jsonl", `{"aid": 1, "mid": 1001, "title": "旅行", "tags": ["trip"], "category_id": 21, "created_at": "2019-05-01T00:00:00Z"}
{"aid": 2, "mid": 1001, "title": "旅行 again", "state": "STATE_REJECTED"}
{"aid": 3, "mid": 1001, "title": "A cat", "state": "STATE_DELETED"}
`)
	g.Sh("gaojian serve; gaojian import archives.jsonl; gaojian verify; TOKEN=$(gaojian token --role creator --mid 1001)")
	g.Through("--dry-run").Want("2 matched: 2 changed")
	for _, command := range []string{"--category-id", "bulk visibility", "bulk delete", "bulk restore"} {
		g.Through(command).Want("1 matched: 1 changed")
	}
	g.Through("--output").Want("Wrote 2 archives")
	g.Rest()
	g.Sh("gunzip -c trash.jsonl.gz").Want("A cat")
	g.Sh("cat archives-1001.csv").Want("旅行 again")
}
