package guides_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestBackup(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/backup.md")
	control := testenv.MySQLText(t, testenv.MySQLVar)
	g.Replace("mysql://gaojian@db2:3306/gaojian", control)
	g.Replace("mysql://gaojian@db2:3306/gaojian2", testenv.SQLite(t).String())
	shard := testenv.MySQLText(t, testenv.MySQL2Var)
	g.Replace("mysql://gaojian@db2:3306/shard_3", shard)
	g.Export("GAOJIAN_DATA", "data")
	g.Sh("gaojian serve --demo --shards 4")
	g.Through("--dry-run").Want(`The files are sound`)
	g.Through("gaojian2").Want(`Restored as of`)

	g.StopServers()
	for range 2 {
		testenv.OK(t, os.Remove(filepath.Join(g.Dir, "data", "gaojian_shard_3.db")))
		g.Through("--shard 3").Want(`Restored as of`)
	}

	g.Fails("--control").Want(`shard 3 is not to be found`)
	g.Sh("gaojian restore sunday.backup --control --store " + control + " --place 3=" + shard).Want(`Restored the control database`)
	g.Sh("gaojian serve --store " + control)
	g.Sh("gaojian verify").Want(` 0 findings`)
	g.Through("gaojian losses").Want(`No lost change`)
}
