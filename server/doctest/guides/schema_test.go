package guides_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestSchema(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/schema.md")
	store := testenv.MySQLText(t, testenv.MySQLVar)
	g.Replace("mysql://dba:secret@mysql:3306/gaojian", store)
	g.Sh("gaojian serve --demo --shards 4 --store " + store)
	g.Through("schema plan").Want(`nothing to apply`)
	g.Through("--canary-only").Want(`^shard 0: nothing to apply\n$`)
	g.Through("schema apply").Want(`control: nothing to apply`)
	g.Sh("gaojian schema status").Want(fmt.Sprintf(`shard 3 +shard +%d +current`, len(ddl.Shard.Steps(sqldb.MySQL))))
	g.Through("shard locate").Want(`170001 +BV17x411w7KC`)
	g.Through("GROUP BY").Want(`\n3 +1 +\d+`)
	g.Through("FROM totals").Want(`"columns":\["shard","aid"`)
}
