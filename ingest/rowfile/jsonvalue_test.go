package rowfile

import (
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func TestAnInvalidRowOfAnArrayCostsOnlyItself(t *testing.T) {
	for bad, want := range map[string]string{
		`{"mid":2,"title":"b",}`:  "invalid character '}'",
		`{"mid":2 "title":"b"}`:   `invalid character '"'`,
		`{"mid":2,"title":NaN}`:   "invalid character 'N'",
		`{"mid":2,"title":"\x]"}`: "invalid escape sequence",
	} {
		rows := `[{"mid":1,"title":"a"},` + bad + `,{"mid":3,"title":"c"}]`
		for _, file := range []string{rows, `{"data":{"list":` + rows + `}}`} {
			got, err := readAll(file, Options{})
			if err != nil || len(got) != 3 || got[0].Err != nil || got[2].Archive.GetMid() != 3 {
				t.Fatalf("%s: got %v, %v; want good rows around a bad one", file, got, err)
			}
			wantError(t, got[1].Err, "the row is not valid JSON: "+want)
		}
	}
}

func TestJSONEscapesAreDecoded(t *testing.T) {
	long := strings.Repeat("x", 10_000) // more than a decoder's first buffer
	for escaped, want := range map[string]string{
		`\u4e1c\n\/`:   "东\n/",
		`\ud83d\ude00`: "😀",
		`a\ud83d`:      "a\uFFFD",
		`\ude00b\\`:    "\uFFFDb\\",
		long + `\"`:    long + `"`,
	} {
		wantArchives(t, `{"title" : "`+escaped+`" , "mid":1}`, Options{}, &apiv1.ImportRow{Mid: 1, Title: want})
	}
}
