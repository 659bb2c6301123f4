package rowfile

import (
	"archive/zip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

// styled is a number with one of Excel's built-in formats.
type styled struct {
	value  float64
	format int
}

// mergedDown is a cell that also covers the one below.
type mergedDown string

// workbookOf returns a workbook of an empty sheet and then the given ones.
func workbookOf(t *testing.T, from1904 bool, sheets ...[][]any) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	f := excelize.NewFile()
	defer f.Close()
	must(f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904}))
	for i, rows := range sheets {
		name := fmt.Sprint("List", i+1)
		_, err := f.NewSheet(name)
		must(err)
		for y, row := range rows {
			for x, value := range row {
				at := fmt.Sprintf("%c%d", 'A'+x, y+1)
				if s, ok := value.(styled); ok {
					style, err := f.NewStyle(&excelize.Style{NumFmt: s.format})
					must(err)
					must(f.SetCellStyle(name, at, at, style))
					value = s.value
				}
				if _, ok := value.(mergedDown); ok {
					must(f.MergeCell(name, at, fmt.Sprintf("%c%d", 'A'+x, y+2)))
				}
				must(f.SetCellValue(name, at, value))
			}
		}
	}
	file, err := f.WriteToBuffer()
	must(err)
	return file.String()
}

func TestWorkbook(t *testing.T) {
	const hoursMinutes, dayMonth = 20, 16
	when := time.Date(2024, 1, 2, 15, 4, 5, 0, time.UTC)
	for _, from1904 := range []bool{false, true} {
		wantArchives(t, workbookOf(t, from1904, [][]any{
			{"我的稿件"},
			{},
			{"mid", "标题", "aid", "发布时间", "时长"},
			{"3700000000000010", "a\r\nb", 115316516593368, when, styled{0.1, hoursMinutes}},
			{},
			{2, 1984},
		}), Options{},
			&apiv1.ImportRow{
				Mid: 3700000000000010, Title: "a\r\nb", Aid: 115316516593368,
				PublishedAt: timestamppb.New(when), Parts: []*apiv1.Part{{DurationSeconds: 144}},
			},
			&apiv1.ImportRow{Mid: 2, Title: "1984"})
	}
	wantArchives(t, workbookOf(t, false, [][]any{{"mid", "title"}, {1, styled{45293, dayMonth}}}), Options{},
		&apiv1.ImportRow{Mid: 1, Title: "2-Jan"})
}

func TestWorkbookFaults(t *testing.T) {
	list := [][]any{{"mid", "title"}, {}, {3700000000000010, "cut to 15 digits"}}
	rows, err := readAll(workbookOf(t, false, list), Options{})
	if err != nil || len(rows) != 1 || rows[0].Line != 3 {
		t.Fatalf("got %v, %v; want a row on line 3", rows, err)
	}
	wantError(t, rows[0].Err, "rounded by a spreadsheet")

	rows, err = readAll(workbookOf(t, false, [][]any{{"mid", "title", "visibility"}, {1, "a", mergedDown("private")}, {1, "b"}, {1, "c", "public"}, {1, "d"}}), Options{})
	if err != nil || len(rows) != 4 || rows[0].Err != nil || rows[2].Err != nil {
		t.Fatalf("got %v, %v; want good rows around a bad one", rows, err)
	}
	wantError(t, rows[1].Err, "merged")
	wantError(t, rows[3].Err, "the visibility is blank")

	_, err = readAll(workbookOf(t, false, list, list), Options{})
	wantError(t, err, `sheets "List1" and "List2" both list archives`)
	_, err = readAll(workbookOf(t, false), Options{})
	wantError(t, err, "no column gives mid")
}

// repacked returns a workbook with text replaced in its parts' names and contents.
func repacked(t *testing.T, book string, names, contents *strings.Replacer) string {
	t.Helper()
	from, err := zip.NewReader(strings.NewReader(book), int64(len(book)))
	testenv.OK(t, err)
	var out strings.Builder
	to := zip.NewWriter(&out)
	for _, file := range from.File {
		part, err := file.Open()
		testenv.OK(t, err)
		content, err := io.ReadAll(part)
		testenv.OK(t, err)
		w, err := to.Create(names.Replace(file.Name))
		testenv.OK(t, err)
		_, err = contents.WriteString(w, string(content))
		testenv.OK(t, err)
	}
	testenv.OK(t, to.Close())
	return out.String()
}

func TestWorkbooksOfCarelessPrograms(t *testing.T) {
	same := strings.NewReplacer()
	book := workbookOf(t, false, [][]any{{"mid", "title", "visibility"}, {1, "a", mergedDown("private")}, {777, "b"}, {1, "c"}})
	_, err := readAll(repacked(t, book, same, strings.NewReplacer("<v>777<", "<v>7 & 7<")), Options{})
	wantError(t, err, "not a readable xlsx workbook")

	rows, err := readAll(repacked(t, book, strings.NewReplacer("/", `\`), same), Options{})
	if err != nil || len(rows) != 3 {
		t.Fatalf("got %v, %v; want three rows", rows, err)
	}
	wantError(t, rows[1].Err, "merged")
}
