package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sergi/go-diff/diffmatchpatch"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

// diffPatience bounds the search for the smallest difference. Past it, more is marked than changed.
const diffPatience = 100 * time.Millisecond

// change is a field that differs between two revisions.
type change struct {
	Field         string
	Before, After []stretch
}

// stretch is some text, which the other side has or lacks.
type stretch struct {
	Text    string
	Differs bool
}

// compareAll is compare for the visibility and the schedule too, which belong to no revision.
func (v *visit) compareAll(before, after *apiv1.Archive) []change {
	changes := v.compare(before, after)
	whole := func(field, a, b string) {
		if a != b {
			changes = append(changes, change{Field: field, Before: []stretch{{Text: a, Differs: true}}, After: []stretch{{Text: b, Differs: true}}})
		}
	}
	schedule := func(a *apiv1.Archive) string {
		if a.GetPublishAt() == nil {
			return v.t("None")
		}
		return v.When(a.GetPublishAt())
	}
	whole("visibility", v.label(before.GetVisibility()), v.label(after.GetVisibility()))
	whole("publish_at", schedule(before), schedule(after))
	return changes
}

// compare returns how the contents of two archives differ.
func (v *visit) compare(before, after *apiv1.Archive) (changes []change) {
	items := func(field, separator string, a, b []string) {
		if !slices.Equal(a, b) {
			changes = append(changes, change{Field: field, Before: markMissing(a, b, separator), After: markMissing(b, a, separator)})
		}
	}
	a, b := content.Of(asGiven(before)), content.Of(asGiven(after))
	for _, f := range content.Fields {
		switch name := string(f.Name); {
		case a.Same(f, b):
		case f.IsText():
			changes = append(changes, compareText(name, a.Text(f), b.Text(f)))
		case f.Kind == content.Tags:
			items(name, " · ", a.Tags(f), b.Tags(f))
		case f.Kind == content.Choice:
			items(name, "", []string{v.label(a.Word(f))}, []string{v.label(b.Word(f))})
		case name == "category_id":
			items(name, "", []string{v.spellCategory(a.Word(f))}, []string{v.spellCategory(b.Word(f))})
		default:
			items(name, "", []string{a.Word(f)}, []string{b.Word(f)})
		}
	}
	items("parts", "\n", partLines(before), partLines(after))
	return changes
}

func partLines(a *apiv1.Archive) (lines []string) {
	for i, p := range a.GetParts() {
		words := slices.DeleteFunc([]string{p.GetTitle(), p.GetFilename(), clock(p.GetDurationSeconds())}, func(word string) bool { return word == "" })
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, strings.Join(words, " · ")))
	}
	return lines
}

func compareText(field, before, after string) change {
	differ := diffmatchpatch.New()
	differ.DiffTimeout = diffPatience
	c := change{Field: field}
	for _, d := range differ.DiffCleanupSemantic(differ.DiffMain(before, after, false)) {
		s := stretch{Text: d.Text, Differs: d.Type != diffmatchpatch.DiffEqual}
		if d.Type != diffmatchpatch.DiffInsert {
			c.Before = append(c.Before, s)
		}
		if d.Type != diffmatchpatch.DiffDelete {
			c.After = append(c.After, s)
		}
	}
	return c
}

// markMissing joins items, and marks those that the others lack.
func markMissing(items, others []string, separator string) (joined []stretch) {
	others = slices.Sorted(slices.Values(others))
	for i, item := range items {
		if i > 0 {
			joined = append(joined, stretch{Text: separator})
		}
		_, kept := slices.BinarySearch(others, item)
		joined = append(joined, stretch{Text: item, Differs: !kept})
	}
	return joined
}
