package web

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/internal/testenv"
)

func templateSources(t *testing.T) (sources []string) {
	t.Helper()
	testenv.OK(t, fs.WalkDir(files, "templates", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = files.ReadFile(name)
			sources = append(sources, string(text))
		}
		return err
	}))
	return sources
}

// phrasesInUse finds what the templates and the code translate.
func phrasesInUse(t *testing.T) map[phrase]bool {
	t.Helper()
	used := map[phrase]bool{headingOtherwise: true}
	for _, text := range slices.Concat(
		slices.Collect(maps.Values(labels)), slices.Collect(maps.Values(reasons)),
		slices.Collect(maps.Values(fieldProblems)), slices.Collect(maps.Values(headings)),
	) {
		used[text] = true
	}
	for _, source := range templateSources(t) {
		for _, match := range regexp.MustCompile(`\bt "([^"]*)"`).FindAllStringSubmatch(source, -1) {
			used[phrase(match[1])] = true
		}
	}
	names, err := filepath.Glob("*.go")
	testenv.OK(t, err)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		testenv.OK(t, err)
		for node := range ast.Preorder(file) {
			if literal, ok := phraseArgument(node).(*ast.BasicLit); ok {
				text, err := strconv.Unquote(literal.Value)
				testenv.OK(t, err)
				used[phrase(text)] = true
			}
		}
	}
	return used
}

func phraseArgument(node ast.Node) ast.Expr {
	if call, ok := node.(*ast.CallExpr); ok {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "t" {
			return call.Args[0]
		} else if function, ok := call.Fun.(*ast.Ident); ok && function.Name == "refuse" {
			return call.Args[1]
		}
	}
	return nil
}

func TestEveryPhraseIsTranslated(t *testing.T) {
	locales, err := loadLocales("")
	testenv.OK(t, err)
	used, chinese, verbs := phrasesInUse(t), locales[1].translations, regexp.MustCompile(`%[.\d]*[a-z]`)
	for text := range used {
		if chinese[text] == "" {
			t.Errorf("zh.json lacks %q", text)
		} else if !slices.Equal(verbs.FindAllString(string(text), -1), verbs.FindAllString(chinese[text], -1)) {
			t.Errorf("%q and %q have different verbs", text, chinese[text])
		}
	}
	for text := range chinese {
		if !used[text] {
			t.Errorf("zh.json has %q, which nothing uses", text)
		}
	}
}

func TestTemplatesHaveNoWordsOfTheirOwn(t *testing.T) {
	actions := regexp.MustCompile(`(?s){{.*?}}`)
	markup := regexp.MustCompile(`(?s)<kbd.*?</kbd>|<code>.*?</code>|<[^>]*>|aria-\w+="[^"]*"`)
	spoken := regexp.MustCompile(`(?:aria-label|title|placeholder|alt)="([^"]*)"`)
	sameInBoth := []string{"English", "中文", "JSON", "Lines", "aid"}
	for _, source := range templateSources(t) {
		source = actions.ReplaceAllString(source, " ")
		text := markup.ReplaceAllString(source, " ")
		for _, match := range spoken.FindAllStringSubmatch(source, -1) {
			text += " " + match[1]
		}
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
			if !slices.Contains(sameInBoth, word) {
				t.Errorf("%q is not translated", word)
			}
		}
	}
}

func TestEveryNameHasALabel(t *testing.T) {
	var names []string
	for _, order := range orders {
		names = append(names, order.String())
	}
	for counter := range archive.Counter(len(archive.Counts{})) {
		names = append(names, "counts."+counter.String())
	}
	for _, enum := range []map[int32]string{
		apiv1.State_name, apiv1.Tab_name, apiv1.Visibility_name, apiv1.Copyright_name, apiv1.StepStatus_name, apiv1.JobStatus_name, apiv1.ShardHealth_name,
	} {
		names = slices.AppendSeq(names, maps.Values(enum))
	}
	for _, field := range archive.Editable {
		names = append(names, string(field))
	}
	for _, name := range names {
		if labels[name] == "" && !strings.HasSuffix(name, "_UNSPECIFIED") {
			t.Errorf("%s has no label", name)
		}
	}
}

func TestCounts(t *testing.T) {
	locales, err := loadLocales("")
	testenv.OK(t, err)
	for n, want := range map[int64]string{999: "999 999", 1000: "1K 1000", 79_999: "79.9K 7.9万", 999_999: "999K 99.9万", 120_000_000: "120M 1.2亿"} {
		testenv.Equal(t, "count", locales[0].count(n)+" "+locales[1].count(n), want)
	}
}
