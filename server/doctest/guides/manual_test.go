// Package guides_test follows each page of the manual.
package guides_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

// testSources returns the text of every test in the repository.
func testSources(t *testing.T) string {
	t.Helper()
	var tests strings.Builder
	root := os.DirFS(testenv.Root(t))
	testenv.OK(t, fs.WalkDir(root, ".", func(file string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(file, "_test.go") {
			var source []byte
			source, err = fs.ReadFile(root, file)
			tests.Write(source)
		}
		return err
	}))
	return tests.String()
}

func TestEveryPageWithCommandsIsFollowed(t *testing.T) {
	t.Parallel()
	tests := testSources(t)
	for _, page := range doctest.Pages(t) {
		runnable := slices.ContainsFunc(doctest.Read(t, page).Commands, func(c doctest.Command) bool { return !c.NotRun })
		if runnable && !strings.Contains(tests, `doctest.Open(t, "`+page+`")`) {
			t.Errorf("%s has commands, and no test opens it", page)
		}
	}
}

func TestEveryTestNamedExists(t *testing.T) {
	t.Parallel()
	tests := testSources(t)
	for _, page := range doctest.Pages(t) {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), page))
		testenv.OK(t, err)
		for _, name := range regexp.MustCompile(`\bTest[A-Z]\w+`).FindAllString(string(text), -1) {
			testenv.Equal(t, page+" names "+name+", which exists", strings.Contains(tests, "\nfunc "+name+"("), true)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range doctest.Pages(t) {
		for _, link := range doctest.Read(t, page).Links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			target, anchor, _ := strings.Cut(link, "#")
			target = path.Join(path.Dir(page), target)
			if strings.HasPrefix(link, "#") {
				target = page
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(t), target)); err != nil || anchor != "" && !slices.Contains(doctest.Read(t, target).Anchors, anchor) {
				t.Errorf("%s links to %s, which is not there", page, link)
			}
		}
	}
}
