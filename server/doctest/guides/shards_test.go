package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestShards(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/shards.md")
	target := testenv.MySQLText(t, testenv.MySQL2Var)
	g.Replace("mysql://gaojian:secret@db2:3306/gaojian_shard_3", target)
	g.Sh("gaojian serve --demo --shards 4")
	g.Through("--dry-run").Want(`Nothing was changed`)
	g.Through("--rate").Want(`stays caught up`)
	g.Through("cutover").Want(`Moved`)
	g.Through("drop").Want(`Dropped the copy at sqlite:`)
	g.Sh("gaojian shard list").Want(`3 +mysql://.* ok`)
	g.Sh("gaojian verify")
}
