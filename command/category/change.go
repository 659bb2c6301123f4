package category

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gaojian/gaojian/internal/fault"
)

// The limits.
const (
	MaxCategories = 1000
	MaxName       = 50 // characters
)

// Change is a request to change the list.
type Change interface {
	// Validate names every field that is wrong whatever the list holds.
	Validate() error
	// Apply returns the list after a valid change, or its refusal.
	Apply(List) (List, error)
}

// Add adds a category. If the list has the very same one, nothing changes.
type Add struct{ Category }

// Validate implements Change.
func (c Add) Validate() error { return c.validate() }

// Apply implements Change.
func (c Add) Apply(list List) (List, error) {
	at, listed := list.find(c.ID)
	switch {
	case listed && list[at].Name == c.Name:
		return list, nil
	case listed:
		return nil, fault.New(fault.Conflict, "CATEGORY_EXISTS", "category %d is %q already; choose another id, or rename it", c.ID, list[at].Name)
	case len(list) >= MaxCategories:
		return nil, fault.New(fault.Precondition, "TOO_MANY_CATEGORIES", "the list has %d categories, which is the most; remove one first", len(list))
	}
	if err := list.checkNameIsFree(c.Category); err != nil {
		return nil, err
	}
	return slices.Insert(slices.Clone(list), at, c.Category), nil
}

// Rename gives a category another name.
type Rename struct {
	Category
	// ExpectedName, unless empty, is the only name that the caller wants replaced.
	ExpectedName string
}

// Validate implements Change.
func (c Rename) Validate() error { return c.validate() }

// Apply implements Change.
func (c Rename) Apply(list List) (List, error) {
	at, listed := list.find(c.ID)
	switch {
	case !listed:
		return nil, notFound(c.ID)
	case c.ExpectedName != "" && list[at].Name != c.ExpectedName && list[at].Name != c.Name:
		return nil, fault.New(fault.Conflict, "STALE_NAME", "category %d is named %q by now; read the list again", c.ID, list[at].Name)
	}
	if err := list.checkNameIsFree(c.Category); err != nil {
		return nil, err
	}
	return slices.Replace(slices.Clone(list), at, at+1, c.Category), nil
}

// Remove takes a category off the list.
type Remove struct{ ID int32 }

// Validate implements Change.
func (c Remove) Validate() error {
	var bad fault.Fields
	checkID(&bad, c.ID)
	return bad.Err()
}

// Apply implements Change.
func (c Remove) Apply(list List) (List, error) {
	at, listed := list.find(c.ID)
	if !listed {
		return nil, notFound(c.ID)
	}
	return slices.Delete(slices.Clone(list), at, at+1), nil
}

func notFound(id int32) error {
	return fault.New(fault.NotFound, "CATEGORY_NOT_FOUND", "the list has no category %d", id)
}

func (l List) checkNameIsFree(wanted Category) error {
	for _, other := range l {
		if other.ID != wanted.ID && strings.EqualFold(other.Name, wanted.Name) {
			return fault.New(fault.Conflict, "CATEGORY_NAME_TAKEN", "category %d is named %q already; choose another name", other.ID, other.Name)
		}
	}
	return nil
}

func (c Category) validate() error {
	var bad fault.Fields
	checkID(&bad, c.ID)
	switch length := utf8.RuneCountInString(c.Name); {
	case strings.TrimSpace(c.Name) == "":
		bad.Add("name", "must not be empty")
	case length > MaxName:
		bad.Add("name", "has %d characters; the most is %d", length, MaxName)
	case !utf8.ValidString(c.Name) || strings.ContainsFunc(c.Name, unicode.IsControl):
		bad.Add("name", "must be one line of UTF-8, with no control characters")
	}
	return bad.Err()
}

func checkID(bad *fault.Fields, id int32) {
	if id < 1 {
		bad.Add("id", "is required and must be a positive number; 0 always means no category")
	}
}
