package archive

import (
	"slices"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/fault"
)

const categoryField = "category_id"

// CategoriesNamed returns the categories that a command may give to an archive. Zero stands for none.
func CategoriesNamed(cmd Command) (pending, live int32) {
	switch c := cmd.(type) {
	case Submit:
		pending = c.Content.GetCategoryId()
	case Edit:
		pending = c.Content.GetCategoryId()
	case BulkEdit:
		pending = c.Content.GetCategoryId()
	case Import:
		pending = c.Content.GetCategoryId()
		if c.Live != nil {
			live = c.Live.Content.GetCategoryId()
		}
	}
	return pending, live
}

// RefusesCategory reports whether err is a refusal that names the archive's category.
func RefusesCategory(err error) bool {
	return err != nil && slices.ContainsFunc(fault.From(err).Fields, func(f fault.Field) bool { return f.Name == categoryField })
}

// checkListed names the field if its category is not on the list.
func (d *Decision) checkListed(bad *fault.Fields, field string, id int32) {
	if !d.given.Categories.Allows(id) {
		bad.Add(field, "is %d, which is not a category; `gaojian categories` and GET /v1/categories list them, and 0 means none", id)
	}
}

// checkNewCategories refuses a category that is neither on the list nor the archive's already. live may be nil.
func (d *Decision) checkNewCategories(newest, live *storedpb.Content) error {
	var bad fault.Fields
	had := []int32{d.Content.GetCategoryId(), d.LiveContent.GetCategoryId()}
	if id := newest.GetCategoryId(); !slices.Contains(had, id) {
		d.checkListed(&bad, categoryField, id)
	}
	if id := live.GetCategoryId(); !slices.Contains(had, id) && id != newest.GetCategoryId() {
		d.checkListed(&bad, "live_content."+categoryField, id)
	}
	return bad.Err()
}
