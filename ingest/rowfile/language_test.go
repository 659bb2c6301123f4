package rowfile

import (
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestALanguageColumnThatMeansSomethingElseCostsNoRow(t *testing.T) {
	type names = map[Field]string
	for name, c := range map[string]struct {
		file             string
		opts             Options
		language, unread string
		refused          bool
	}{
		"a tag":            {file: "mid,title,language\n1,t,ZH_hans\n", language: "zh-Hans"},
		"a name":           {file: "mid,title,language\n1,t,简体中文\n", unread: "language"},
		"a list":           {file: `{"mid":1,"title":"t","language":["en"]}`, unread: "language"},
		"mapped elsewhere": {file: "mid,title,language\n1,t,go\n", opts: Options{Map: names{"tags": "language"}}},
		"mapped to it":     {file: "mid,title,spoken\n1,t,简体中文\n", opts: Options{Map: names{"language": "spoken"}}, refused: true},
	} {
		r, err := newReader(strings.NewReader(c.file), "", c.opts)
		testenv.OK(t, err)
		row, err := r.Next()
		testenv.OK(t, err)
		testenv.Equal(t, name+": refused", row.Err != nil, c.refused)
		testenv.Equal(t, name+": language", row.Archive.GetLanguage(), c.language)
		testenv.Equal(t, name+": clears", len(row.Archive.GetClearFields()), 0)
		testenv.Equal(t, name+": unread", strings.Join(r.Unread(), " "), c.unread)
	}
	_, guessed := MeaningOf("language")
	testenv.Equal(t, "a legacy column is taken for it", guessed, false)
}
