package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/category"
)

var errBadCategoryID = refuse(http.StatusBadRequest, "Give the category a whole number above zero.")

func (s *site) listCategories(v *visit) ([]*apiv1.Category, error) {
	found, err := s.categories.ListCategories(v.ctx, &apiv1.ListCategoriesRequest{PageSize: category.MaxCategories})
	return found.GetCategories(), err
}

// categoryOption is one choice of a list of categories.
type categoryOption struct {
	Value, Name string
	Selected    bool
}

// CategoryOptions returns the categories to choose from, or nil if they go by number. One that is chosen
// but not listed is offered too, or else saving the form would change it.
func (v *visit) CategoryOptions(chosen string) (options []categoryOption) {
	for _, c := range v.categories() {
		value := fmt.Sprint(c.GetId())
		options = append(options, categoryOption{Value: value, Name: c.GetName(), Selected: value == chosen})
	}
	if len(options) > 0 && chosen != "" && chosen != "0" && !slices.ContainsFunc(options, func(o categoryOption) bool { return o.Selected }) {
		options = append(options, categoryOption{Value: chosen, Name: v.t("%s (not on the list)", chosen), Selected: true})
	}
	return options
}

// CategoryName returns the name of the category with a number, or "" if it is not listed.
func (v *visit) CategoryName(number any) string {
	wanted := fmt.Sprint(number)
	for _, c := range v.categories() {
		if fmt.Sprint(c.GetId()) == wanted {
			return c.GetName()
		}
	}
	return ""
}

// details is an archive for the template "content".
type details struct {
	*apiv1.Archive
	Category string
}

// Details adds to an archive the name of its category, or failing that its number.
func (v *visit) Details(a *apiv1.Archive) details {
	if a.GetCategoryId() == 0 {
		return details{Archive: a}
	}
	return details{Archive: a, Category: v.spellCategory(fmt.Sprint(a.GetCategoryId()))}
}

func (v *visit) spellCategory(number string) string { return cmp.Or(v.CategoryName(number), number) }

type categoriesPage struct {
	Categories []*apiv1.Category
	ID, Name   string // of the one to add
}

func (s *site) categoryList(v *visit) error {
	return s.showCategories(v, http.StatusOK, categoriesPage{})
}

func (s *site) showCategories(v *visit, status int, p categoriesPage) (err error) {
	if !v.User.Staff() {
		return errWrongRole
	}
	if p.Categories, err = s.listCategories(v); err != nil {
		return err
	}
	return v.render(status, "categories", p)
}

func (s *site) changeCategory(v *visit) error {
	var p categoriesPage
	var done, unsaved string
	var err error
	id, readable := parseCategory(v.value("id"))
	name, request := v.value("name"), v.value("request_id")
	switch v.value("action") {
	case "add":
		p.ID, p.Name, done, err = v.value("id"), name, v.t("The category was added."), errBadCategoryID
		if readable && id > 0 {
			_, err = s.categories.AddCategory(v.ctx, &apiv1.AddCategoryRequest{Id: id, Name: name, RequestId: request})
		}
	case "rename":
		done, unsaved = v.t("The category was renamed."), name
		if name == v.value("shown_name") {
			done = v.t("There was nothing to save.")
		}
		_, err = s.categories.RenameCategory(v.ctx, &apiv1.RenameCategoryRequest{Id: id, Name: name, ExpectedName: v.value("shown_name"), RequestId: request})
	case "remove":
		done = v.t("The category was taken off the list.")
		_, err = s.categories.RemoveCategory(v.ctx, &apiv1.RemoveCategoryRequest{Id: id, RequestId: request})
	default:
		return errBadAddress
	}
	if err == nil {
		return v.finish("/categories", done)
	}
	v.Notice = notice{Text: v.explain(err), Failed: true, Unsaved: unsaved}
	return s.showCategories(v, refusalOf(err).status, p)
}
