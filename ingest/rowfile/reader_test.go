package rowfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func drain(r *Reader) ([]Row, error) {
	var rows []Row
	for {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
}

func readAll(file string, opts Options) ([]Row, error) {
	r, err := newReader(strings.NewReader(file), "", opts)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return drain(r)
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func wantArchives(t failer, file string, opts Options, want ...*apiv1.ImportRow) {
	t.Helper()
	rows, err := readAll(file, opts)
	if err != nil {
		t.Fatalf("%v", err)
	}
	var got []*apiv1.ImportRow
	for _, row := range rows {
		if row.Err != nil {
			t.Fatalf("line %d: %v", row.Line, row.Err)
		}
		got = append(got, row.Archive)
	}
	if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(new(apiv1.ImportRow), "clear_fields")); diff != "" {
		t.Fatalf("rows differ (-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEveryShapeGivesTheSameRows(t *testing.T) {
	const (
		clean = "mid,title,counts.view\n1,\"东方, \"\"一\"\"\",10\n2,b,20\n"
		one   = `{"mid":1,"title":"东方, \"一\"","counts":{"view":10}}`
		two   = `{"MID":"2","Title":"\u0062","counts.view":"20","tags":null}`
	)
	for name, file := range map[string]string{
		"csv":              clean,
		"no last newline":  strings.TrimSpace(clean),
		"crlf":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"cr":               strings.ReplaceAll(clean, "\n", "\r"),
		"bom":              "\ufeff" + clean,
		"utf-16le":         encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean),
		"utf-16be":         encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"tabs":             "mid\ttitle\tviews\n1\t东方, \"一\"\t10\n2\tb\t20\n",
		"semicolons":       "mid;title;views\n1;东方, \"一\";10\n2;b;20\n",
		"pipes":            "mid|title|views\n1|东方, \"一\"|10\n2|b|20\n",
		"sep line":         "sep=^\r\nmid^title^views\r\n1^东方, \"一\"^10\r\n2^b^20\r\n",
		"padded":           "mid, title, views\n1, \"东方, \"\"一\"\"\", 10\n2, b, 20\n",
		"title above":      "Title\n\nMy videos, by date; all of them\n,,\n" + clean + ",,\n \n",
		"joined":           strings.Replace(clean, "2,b", "\ufeffmid,title,counts.view\n2,b", 1),
		"spelled names":    strings.Replace(clean, "mid,title,counts.view", "ＭＩＤ, Title ,Counts View", 1),
		"chinese names":    strings.Replace(clean, "mid,title,counts.view", "UP主ID,标题,播放量", 1),
		"jsonl":            one + "\r\n\n" + two,
		"array":            "[" + one + "," + two + "]",
		"indented objects": strings.ReplaceAll(one+"\n"+two, "{", "{\n  "),
		"wrapped":          `{"status":"ok","title":"Mine","log":[{"a":1}],"data":{"list":[` + one + ",\n" + two + `],"n":2}}`,
	} {
		t.Run(name, func(t *testing.T) {
			wantArchives(t, file, Options{},
				&apiv1.ImportRow{Mid: 1, Title: `东方, "一"`, Counts: &apiv1.Counts{View: 10}},
				&apiv1.ImportRow{Mid: 2, Title: "b", Counts: &apiv1.Counts{View: 20}})
		})
	}
}

func TestColumns(t *testing.T) {
	const private = apiv1.Visibility_VISIBILITY_PRIVATE
	type row = apiv1.ImportRow
	for _, c := range []struct {
		columns, cells string
		want           *row
	}{
		{"description", "\" a\r\nb\rc \"", &row{Description: " a\r\nb\rc "}},
		{"description,source", "a\rb,'=1", &row{Description: "a\rb", Source: "'=1"}},
		{"description,source", `"Hi" there,NULL`, &row{Description: `"Hi" there`, Source: "NULL"}},
		{"desc,description", "short,long", &row{Description: "long"}},
		{"视频链接", "https://example.com/video/BV17x411w7KC/?p=2", &row{Aid: 170001}},
		{"aid,url", "av170001,https://example.com/a.mp4", &row{Aid: 170001}},
		{"aid,BV号", "1.7E+05,BV17x411w7KC", &row{Aid: 170001}},
		{"aid,views,pubdate", "0,--,0000-00-00 00:00:00", &row{}},
		{"pic,copyright", "//example.com/a.jpg,转载", &row{CoverUrl: "https://example.com/a.jpg", Copyright: apiv1.Copyright_COPYRIGHT_REPOST}},
		{"时长(秒)", "02:24", &row{Parts: []*apiv1.Part{{DurationSeconds: 144}}}},
		{"duration,parts", `9,"[{""cid"":5}]"`, &row{Parts: []*apiv1.Part{{Cid: 5, DurationSeconds: 9}}}},
		{"STATE,Visibility", "In Review,PRIVATE", &row{State: apiv1.State_STATE_IN_REVIEW, Visibility: private}},
		{"状态,可见性", "已锁定,仅自己可见", &row{State: apiv1.State_STATE_LOCKED, Visibility: private}},
		{"状态 (state),Video visibility", "deleted,private", &row{State: apiv1.State_STATE_DELETED, Visibility: private}},
		{"visibility,是否公开", ",否", &row{Visibility: private}},
		{"is_private,is_deleted", "TRUE,0", &row{Visibility: private}},
	} {
		t.Run(c.columns, func(t *testing.T) {
			c.want.Mid, c.want.Title = 1, "t"
			wantArchives(t, "mid,title,"+c.columns+"\n1,t,"+c.cells+"\n", Options{}, c.want)
		})
	}
}

func TestOptions(t *testing.T) {
	file := encode(t, simplifiedchinese.GBK, "名字,title,mid,when,status\n东方,x,某人,2024-01-02 08:00,ok\n")
	wantArchives(t, file, Options{
		Map:      map[Field]string{"title": "名字", "published_at": "WHEN"},
		Set:      map[Field]string{"mid": "7", "state": "", "counts.like": "1万"},
		Timezone: time.FixedZone("", 8*3600),
		Encoding: "GBK",
	}, &apiv1.ImportRow{
		Mid: 7, Title: "东方", Counts: &apiv1.Counts{Like: 10000},
		PublishedAt: timestamppb.New(time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)),
	})
	wantArchives(t, `{"up":{"id":3},"title":"t","parts":[{"title":"p"}]}`, Options{Map: map[Field]string{"mid": "up.id"}},
		&apiv1.ImportRow{Mid: 3, Title: "t", Parts: []*apiv1.Part{{Title: "p"}}})

	rows, err := readAll("mid,title\n1,\x81 \n", Options{Encoding: "gbk"})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, rows[0].Err, "check --encoding")
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	for bad, want := range map[string]string{
		"某人,t,,,open,":                          `column "mid": "某人" is not a mid`,
		"1.15317E+14,t,,,open,":                 "rounded by a spreadsheet",
		"1,t,1.15317E+14,,open,":                "rounded by a spreadsheet",
		"1,t,1.8E+05,BV17x411w7KC,open,":        "a bvid that agrees",
		"1,t,5,BV17x411w7KC,open,":              "is aid 170001, but the row also gives aid 5",
		"1,t,,,limbo,":                          `"limbo" is not a state`,
		"1,t,,,0,":                              "is not a state",
		"1,t,,,NULL,":                           "is not a state",
		"1,t,,, ,":                              "the state is blank",
		"1,t,,,open,locked":                     "disagrees with another column",
		"1,t,,":                                 "has 4 cells and the header has 6",
		"1,t,,,open,,x":                         "has 7 cells",
		"1,,,,open,":                            "no title",
		",t,,,open,":                            "no mid",
		`1,"t,,,open,`:                          "quote is never closed",
		`{"mid":1,"title":"t","state":null}`:    "the state is blank",
		`{"mid":1,"title":"t","is_private":""}`: "the visibility is blank",
		`{"mid":1,"title":"t`:                   "not valid JSON",
		`{"mid":1,"title":["t"]}`:               "cannot be the title",
		`{"mid":1,"title":"t","visibility":"unlisted"}`: "is not a visibility",
		`{"mid":1,"title":"t","status":{"a":1}}`:        "cannot be the state",
		`{"mid":1,"title":"t","Title":"u"}`:             "also gives title",
		`{"mid":1,"title":"t","parts":[{"cid":"x"}]}`:   `part 1 whose "cid"`,
	} {
		file := "mid,title,aid,bvid,state,状态\n1,\"a\nb\",,,open,\n" + bad + "\n2,c,,,open,\n"
		if bad[0] == '{' {
			file = "\n{\"mid\":1,\"title\":\"a\"}\n\n" + bad + "\n{\"mid\":2,\"title\":\"c\"}"
		}
		rows, err := readAll(file, Options{})
		if err != nil || len(rows) != 3 || rows[0].Err != nil || rows[2].Archive.GetMid() != 2 || rows[1].Line != 4 || rows[2].Line != 5 {
			t.Errorf("%s: got %v, %v; want good rows around a bad one on line 4", bad, rows, err)
			continue
		}
		wantError(t, rows[1].Err, want)
	}
}

func TestFileFaults(t *testing.T) {
	const good, object = "mid,title\n1,t\n", `{"mid":1,"title":"t"}`
	type names = map[Field]string
	for _, c := range []struct {
		file string
		opts Options
		want string
	}{
		{" \n", Options{}, "empty"},
		{"author;title\nme;t", Options{}, `--set mid=VALUE. The file's columns are "author", "title"`},
		{`{"mid":1,"name":"t"}`, Options{}, `--set title=VALUE. The file's columns are "mid", "name"`},
		{good, Options{Map: names{"titel": "title"}}, `no field "titel"; the fields are aid bvid`},
		{good, Options{Map: names{"tags": "labels"}}, `no column "labels"`},
		{good, Options{Map: names{"mid": "mid"}, Set: names{"mid": "1"}}, "given twice"},
		{good, Options{Set: names{"visibility": "friends"}}, "is not a visibility"},
		{good, Options{Encoding: "klingon"}, "not known"},
		{good + "2,\xb6\xab\n", Options{}, "line 3 is not UTF-8; name the file's encoding, as in --encoding"},
		{"\ufeff" + good + "2,\xff\n", Options{}, "--encoding"},
		{"m\x00i\x00d\x00", Options{}, "--encoding utf-16le"},
		{"\xd0\xcf\x11\xe0", Options{}, "xls"},
		{"PK\x03\x04", Options{}, "not a readable xlsx"},
		{good + `1,"` + strings.Repeat("x", maxRowBytes), Options{}, "line 3: the row is longer than 16 MiB"},
		{"[" + object + ",", Options{}, "ends inside its JSON array"},
		{"[" + object + "][" + object + "]", Options{}, "holds one array"},
		{`{"a":[` + object + `],"b":[` + object + `]}`, Options{}, "second array"},
		{`{"visibility":"private","a":[` + object + `]}`, Options{}, "outside the array"},
	} {
		_, err := readAll(c.file, c.opts)
		wantError(t, err, c.want)
	}
}

func TestRowsCrossChunks(t *testing.T) {
	text := strings.Repeat("东\"\r\n", 300)
	for _, c := range []struct{ start, row, end string }{
		{"mid,title\r\n", "%d,\"" + strings.ReplaceAll(text, `"`, `""`) + "\"\r\n", ""},
		{"", `{"mid":%d,"title":` + fmt.Sprintf("%q}\n", text), ""},
		{`{"rows":[`, `{"mid":%d,"title":` + fmt.Sprintf("%q},", text), "]}"},
	} {
		var file strings.Builder
		var want []*apiv1.ImportRow
		for mid := int64(1); file.Len() < 3*chunkBytes; mid++ {
			fmt.Fprintf(&file, c.row, mid)
			want = append(want, &apiv1.ImportRow{Mid: mid, Title: text})
		}
		wantArchives(t, c.start+file.String()+c.end, Options{}, want...)
	}
}

func TestLateBadBytesKeepTheRowsBefore(t *testing.T) {
	const count = chunkBytes / 3
	rows, err := readAll("mid,title\n"+strings.Repeat("1,t\n", count)+"2,cut\xff\n", Options{})
	wantError(t, err, fmt.Sprintf("line %d is not UTF-8", count+2))
	if len(rows) != count {
		t.Errorf("got %d rows, want %d", len(rows), count)
	}
}

func TestOpenReportsProgressAndIgnoredColumns(t *testing.T) {
	const file = "mid,Author,title,,rank\n1,me,t,,3\n"
	path := filepath.Join(t.TempDir(), "a.csv")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Open(path, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if got := r.Ignored(); !slices.Equal(got, []string{"Author", "rank"}) {
		t.Errorf("ignored %q", got)
	}
	if rows, err := drain(r); err != nil || len(rows) != 1 {
		t.Errorf("got %v, %v", rows, err)
	}
	if want := int64(len(file)); r.Size() != want || r.BytesRead() != want {
		t.Errorf("read %d of %d bytes, want %d", r.BytesRead(), r.Size(), want)
	}
}

func FuzzReader(f *testing.F) {
	f.Add("sep=;\nmid;title;tags;pubdate;时长\n1;\"a\"\"\";['x'];2024年1月2日 3:04;02:24\n")
	f.Add(`{"data":[{"mid":1,"title":"\u4e1c","parts":[{"cid":1}],"counts":{"view":"7.9万"}}],"state":""}`)
	f.Add("{\"mid\":1,\"title\":\"a\",\"state\":\"open\"}\n{")
	f.Fuzz(func(t *testing.T, file string) {
		rows, _ := readAll(file, Options{})
		line := 1
		for _, row := range rows {
			if (row.Err == nil) != (row.Archive.GetMid() > 0 && row.Archive.GetTitle() != "") || row.Line < line {
				t.Fatalf("after line %d: %+v", line, row)
			}
			line = row.Line
		}
	})
}
