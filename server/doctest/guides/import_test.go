package guides_test

import (
	"path/filepath"
	"testing"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestImport(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/import.md")
	g.Sh("gaojian serve")

	g.Write("archives.jsonl", `{"aid": 170001, "mid": 1001, "title": "橘猫的一天", "counts": {"view": 79000}}`)
	g.Through("archives.jsonl").Want("1 created")
	g.Sh("gaojian archive list 1001").Want("BV17x411w7KC.*橘猫的一天")

	book := excelize.NewFile()
	testenv.OK(t, book.SetSheetRow("Sheet1", "A1", &[]string{"标题", "created"}))
	testenv.OK(t, book.SetSheetRow("Sheet1", "A2", &[]string{"海边", "2024-01-02 08:00"}))
	testenv.OK(t, book.SaveAs(filepath.Join(g.Dir, "videos.xlsx")))
	g.Through("videos.xlsx").Want("nothing was stored. 1 rows: 1 created")

	old, err := simplifiedchinese.GBK.NewEncoder().String("mid,标题\n3001,山间的夏天\n")
	testenv.OK(t, err)
	g.Write("old.csv", old)
	g.Sh("gzip <old.csv >old.csv.gz")
	g.Through("--encoding gbk").Want("1 created")
	g.Sh("gaojian archive list 3001").Want("山间的夏天")
}
