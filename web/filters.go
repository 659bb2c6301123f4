package web

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/list"
)

// listSettings are the parts of a list's address that choose and order its videos.
var listSettings = []string{"mid", "tab", "q", "sort", "category", "visibility", "from", "to"}

// orders is what the list can be sorted by.
var orders = func() []list.Order {
	all := []list.Order{list.NewestFirst, {Key: list.CreatedAt}}
	for _, key := range list.SortKeys[1:] {
		all = append(all, list.Order{Key: key, Descending: true})
	}
	return all
}()

func (v *visit) order() (list.Order, error) {
	asked := cmp.Or(v.setting("sort"), list.NewestFirst.String())
	if i := slices.IndexFunc(orders, func(o list.Order) bool { return o.String() == asked }); i >= 0 {
		return orders[i], nil
	}
	return list.Order{}, errBadAddress
}

// listRequest reads whose archives are wanted, and the filters.
func (v *visit) listRequest() (*apiv1.ListArchivesRequest, error) {
	mid, badMID := strconv.ParseInt(cmp.Or(strings.TrimSpace(v.setting("mid")), fmt.Sprint(int64(v.User.MID))), 10, 64)
	category, goodCategory := parseCategory(v.setting("category"))
	tab, goodTab := apiv1.Tab_value["TAB_"+strings.ToUpper(cmp.Or(v.setting("tab"), "all"))]
	visibility, goodVisibility := apiv1.Visibility_value["VISIBILITY_"+strings.ToUpper(cmp.Or(v.setting("visibility"), "unspecified"))]
	from, badFrom := v.midnight(v.setting("from"), 0)
	to, badTo := v.midnight(v.setting("to"), 1)
	if cmp.Or(badMID, badFrom, badTo) != nil || !goodCategory || !goodTab || !goodVisibility {
		return nil, errBadAddress
	}
	return &apiv1.ListArchivesRequest{
		Mid: mid, Tab: apiv1.Tab(tab), Query: searchTerms(v.setting("q")), CategoryId: category, Visibility: apiv1.Visibility(visibility),
		CreatedAfter: from, CreatedBefore: to,
	}, nil
}

// midnight returns the start of a day, or of one some days later, in the visitor's zone.
func (v *visit) midnight(day string, later int) (*timestamppb.Timestamp, error) {
	if day == "" {
		return nil, nil
	}
	date, err := time.Parse(time.DateOnly, day)
	date = date.AddDate(0, 0, later)
	start := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, v.Zone)
	if start.Day() != date.Day() { // The clocks skipped this midnight, so the day began when they changed.
		_, start = start.ZoneBounds()
	}
	return timestamppb.New(start), err
}

// searchTerms turns what people type or paste into the API's query, whose terms are apart by spaces.
func searchTerms(typed string) string {
	if aid, found := idgen.Find(linkIn(typed)); found {
		return aid.BVID()
	}
	var terms []string
	for word := range strings.FieldsFuncSeq(typed, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(tagSeparators, r) }) {
		// Tags are written #cats, #cats# or #cats#dogs. Other words, such as C#, keep their marks.
		if tags := strings.FieldsFunc(word, isHash); strings.IndexFunc(word, isHash) == 0 && len(tags) > 0 {
			terms = append(terms, tags...)
		} else {
			terms = append(terms, word)
		}
	}
	return cmp.Or(strings.Join(terms, " "), typed)
}

func isHash(r rune) bool { return r == '#' || r == '＃' }

// linkIn returns the link to a video in a text, which may be a whole shared message, or "" if it has none.
func linkIn(text string) string {
	for word := range strings.FieldsSeq(text) {
		if _, found := idgen.Find(word); found && strings.Contains(word, "/") {
			return word
		}
	}
	return ""
}
