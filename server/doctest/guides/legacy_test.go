package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestLegacy(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/legacy.md")
	g.Replace("mysql://root@127.0.0.1:3306/rehearsal", testenv.MySQLText(t, testenv.MySQL2Var))
	g.Export("GAOJIAN_ARCHIVES", "200")
	g.Sh("gaojian serve --shards 2")
	writer := g.Through("sample write")
	g.Through("legacy verify").Want(`: 0 differ`)
	g.Through("legacy cutover").Want(`phase +writing back`)
	writer.Want(`refused: .*cut over to Gaojian`)
	g.Through("legacy rollback").Want(`phase +following`)
	writer.Want(`refused: .*\n.* writing`)

	g.Fails("legacy audit").Want(`archive.id +int`)
	g.Sh("gaojian legacy cutover\ngaojian legacy finish")
	g.Through("--mids").Want(`0% of creators, and 2 by mid`)
	g.Through("--percent 10").Want(`10% of creators, and 0 by mid`)
	g.Rest()
}
