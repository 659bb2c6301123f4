package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestVitess(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/vitess.md")
	g.Replace("mysql://gaojian:secret@mysql:3306/gaojian", testenv.MySQLText(t, testenv.MySQLVar))
	ddltest.Vitess(t)
	g.Replace("mysql://gaojian:secret@vtgate:3306/archive", testenv.Require(t, testenv.VitessVar))
	g.Export("GAOJIAN_SHARDS", "2")
	g.Through("schema vschema")
	g.Sh("cat vschema.json").Want(`"type": "reverse_bits"`)
	g.Through("serve")
	g.Sh("gaojian shard move 0 --to " + testenv.SQLite(t).String() + " --cutover\ngaojian shard drop 0")
	g.Through("shard move").Want(`Moved`)
	g.Sh("gaojian verify")
}
