package web

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html/template"
	"io/fs"
	"path"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/language"
)

// phrase is English that a person may read. It is also the key of its translation in zh.json.
type phrase string

// locale is a language, and the pages in it.
type locale struct {
	Language string

	translations map[phrase]string // nil for English
	magnitudes   []magnitude
	dayLayout    string
	pages        map[string]*template.Template
}

// The order is that of loadLocales.
var languages = language.NewMatcher([]language.Tag{language.English, language.SimplifiedChinese, language.TraditionalChinese})

func loadLocales(assets string) ([]*locale, error) {
	english := &locale{Language: "en", dayLayout: "Jan 2, 2006", magnitudes: []magnitude{{1e9, "B"}, {1e6, "M"}, {1e3, "K"}}}
	chinese := &locale{Language: "zh-Hans", dayLayout: "2006年1月2日", magnitudes: []magnitude{{1e8, "亿"}, {1e4, "万"}}}
	text, err := files.ReadFile("zh.json")
	if err != nil {
		return nil, err
	}
	err = cmp.Or(json.Unmarshal(text, &chinese.translations), english.parsePages(assets), chinese.parsePages(assets))
	return []*locale{english, chinese, chinese}, err
}

func (s *site) localeFor(chosen, accepted string) *locale {
	_, i := language.MatchStrings(languages, chosen, accepted)
	return s.locales[i]
}

func (l *locale) parsePages(assets string) error {
	layout, err := template.New("layout.html").Funcs(template.FuncMap{
		"t": l.t, "label": l.label, "count": l.count, "span": l.span, "who": l.who,
		"number": humanize.Comma, "clock": clock, "length": length, "initial": initial, "hue": hue, "tone": tone, "added": addedTexts,
		"cover": coverOf, "given": asGiven,
		"bytes":     func(n int64) string { return humanize.IBytes(uint64(n)) },
		"asset":     func(name string) string { return "/static/" + name + "?v=" + assets },
		"join":      strings.Join,
		"inc":       func(i int) int { return i + 1 },
		"requestID": rand.Text,
	}).ParseFS(files, "templates/layout.html", "templates/pieces.html")
	if err != nil {
		return err
	}
	names, err := fs.Glob(files, "templates/pages/*.html")
	if err != nil {
		return err
	}
	l.pages = map[string]*template.Template{}
	for _, name := range names {
		page, err := layout.Clone()
		if err != nil {
			return err
		}
		if l.pages[strings.TrimSuffix(path.Base(name), ".html")], err = page.ParseFS(files, name); err != nil {
			return err
		}
	}
	return nil
}

// t translates a phrase, and fills in its verbs.
func (l *locale) t(text phrase, values ...any) string {
	format := cmp.Or(l.translations[text], string(text))
	if len(values) == 0 {
		return format
	}
	return fmt.Sprintf(format, values...)
}

// label names an enum's value, a field, an event or a role. A name that it does
// not know, such as that of a step in the operator's flow, stands as it is.
func (l *locale) label(value any) string {
	name := fmt.Sprint(value)
	if text, known := labels[name]; known {
		return l.t(text)
	}
	return name
}

// who spells an actor, such as "reviewer:ann", for a reader.
func (l *locale) who(actor string) string {
	role, name, _ := strings.Cut(actor, ":")
	return strings.TrimSpace(l.label(role) + " " + name)
}
