package category_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
)

func add(id int32, name string) category.Change {
	return category.Add{Category: category.Category{ID: id, Name: name}}
}

func rename(id int32, from, to string) category.Change {
	return category.Rename{Category: category.Category{ID: id, Name: to}, ExpectedName: from}
}

// outcome returns the list after a change, or the reason for its refusal.
func outcome(list category.List, change category.Change) string {
	err := change.Validate()
	if err == nil {
		list, err = change.Apply(list)
	}
	if err != nil {
		return string(fault.From(err).Reason)
	}
	return fmt.Sprint(list)
}

func TestChanges(t *testing.T) {
	const before = "[{1 Music} {5 动画}]"
	list := append(make(category.List, 0, 8), category.Category{ID: 1, Name: "Music"}, category.Category{ID: 5, Name: "动画"})
	longest := strings.Repeat("长", category.MaxName)
	for _, c := range []struct {
		change category.Change
		want   string
	}{
		{add(3, "Games"), "[{1 Music} {3 Games} {5 动画}]"},
		{add(9, longest), "[{1 Music} {5 动画} {9 " + longest + "}]"},
		{add(1, "Music"), before},
		{add(1, "Games"), "CATEGORY_EXISTS"},
		{add(3, "music"), "CATEGORY_NAME_TAKEN"},
		{add(0, "None"), "INVALID_FIELD"},
		{add(3, " "), "INVALID_FIELD"},
		{add(3, "two\nlines"), "INVALID_FIELD"},
		{add(3, "\xff"), "INVALID_FIELD"},
		{add(3, longest+"长"), "INVALID_FIELD"},
		{rename(1, "", "MUSIC"), "[{1 MUSIC} {5 动画}]"},
		{rename(1, "Music", "Songs"), "[{1 Songs} {5 动画}]"},
		{rename(1, "Tunes", "Music"), before},
		{rename(1, "Tunes", "Songs"), "STALE_NAME"},
		{rename(1, "", "动画"), "CATEGORY_NAME_TAKEN"},
		{rename(3, "", "Games"), "CATEGORY_NOT_FOUND"},
		{category.Remove{ID: 1}, "[{5 动画}]"},
		{category.Remove{ID: 3}, "CATEGORY_NOT_FOUND"},
		{category.Remove{ID: -1}, "INVALID_FIELD"},
	} {
		testenv.Equal(t, fmt.Sprintf("%#v", c.change), outcome(list, c.change), c.want)
		testenv.Equal(t, "the list that it was given", fmt.Sprint(list), before)
	}
}

func TestAFullListTakesNoMore(t *testing.T) {
	var full category.List
	for id := range int32(category.MaxCategories) {
		full = append(full, category.Category{ID: id + 1, Name: fmt.Sprint(id)})
	}
	testenv.Equal(t, "one more", outcome(full, add(5000, "more")), "TOO_MANY_CATEGORIES")
	testenv.Equal(t, "the last that fits", strings.HasSuffix(outcome(full[1:], add(5000, "more")), "{5000 more}]"), true)
}
