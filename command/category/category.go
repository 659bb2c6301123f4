// Package category is the list of categories that staff keep, and its changes, in pure functions.
//
// No two categories share an id or a name. A list is never changed in place, so any number of decisions may read one.
package category

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Category is a name for a number that archives have as their category_id.
type Category struct {
	ID   int32  `json:"id"`
	Name string `json:"name"`
}

// List is categories in order of id.
type List []Category

// Decode reads a stored list. Empty text is an empty list.
func Decode(text string) (list List, err error) {
	if text != "" {
		if err := json.Unmarshal([]byte(text), &list); err != nil {
			return nil, fmt.Errorf("decode the categories: %w", err)
		}
	}
	return list, nil
}

// Encode returns the list as it is stored.
func (l List) Encode() (string, error) {
	text, err := json.Marshal(l)
	return string(text), err
}

// Allows reports whether an archive may be given a category. An empty list allows any, and 0 always means none.
func (l List) Allows(id int32) bool {
	_, listed := l.find(id)
	return listed || id == 0 || len(l) == 0
}

// After returns the categories whose ids are above a number.
func (l List) After(id int64) List {
	first := slices.IndexFunc(l, func(c Category) bool { return int64(c.ID) > id })
	if first < 0 {
		return nil
	}
	return l[first:]
}

// find returns where a category is, or else where it belongs.
func (l List) find(id int32) (at int, listed bool) {
	return slices.BinarySearchFunc(l, id, func(c Category, id int32) int { return cmp.Compare(c.ID, id) })
}
