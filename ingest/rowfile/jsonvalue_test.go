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

func TestAnInvalidFirstRowDoesNotChangeTheShapeOfAFile(t *testing.T) {
	const bad, good = `{"score":NaN,"mid":1,"title":"a"}`, `{"mid":2,"title":"b"}`
	for name, file := range map[string]string{
		"lines, broken inside an array": `{"extra":[{"score":NaN}],"mid":1,"title":"a"}` + "\n" + good,
		"lines, broken after an array":  `{"extra":[{"a":1}],"score":NaN,"mid":1,"title":"a"}` + "\n" + good,
		"an array after another":        `{"extra":[{"a":1}],"list":[` + bad + `,` + good + `]}`,
		"an array after a known column": `{"title":"export","list":[` + bad + `,` + good + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readAll(file, Options{})
			if err != nil || len(got) != 2 || got[1].Archive.GetMid() != 2 {
				t.Fatalf("got %v, %v; want a bad row and a good one", got, err)
			}
			wantError(t, got[0].Err, "the row is not valid JSON")
		})
	}
}

func TestAnInvalidRowDoesNotHideAVisibilityAfterTheArray(t *testing.T) {
	rows, err := readAll(`{"list":[{"mid":1,"title":"a"},{"mid":2,"title":NaN}],"visibility":"private"}`, Options{})
	wantError(t, err, "stands outside the array of rows")
	if len(rows) > 0 {
		t.Errorf("%d rows were read without their visibility", len(rows))
	}
}
