// Package guides_test follows each page of the manual, in a file named after the page.
package guides_test

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/doctest"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range doctest.Pages(t) {
		for _, link := range doctest.Read(t, page).Links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			target, anchor, _ := strings.Cut(link, "#")
			if target = path.Join(path.Dir(page), target); strings.HasPrefix(link, "#") {
				target = page
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(t), target)); err != nil || anchor != "" && !slices.Contains(doctest.Read(t, target).Anchors, anchor) {
				t.Errorf("%s links to %s, which is not there", page, link)
			}
		}
	}
}
