package web

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/projections/list"
)

type listPage struct {
	page[row]
	MID      int64
	Query    url.Values // the listSettings that are set
	Orders   []list.Order
	Tabs     []tab
	Counters []archive.Counter // of the columns
	Trash    bool
	Drafts   bool
	Filtered bool // by more than the search
	Behind   bool
	Bulk     selection
	Made     time.Time
}

type tab struct {
	Tab     apiv1.Tab
	Name    string
	Size    int64
	Current bool
}

type row struct {
	*apiv1.Archive
	Progress *apiv1.Timeline // while it is processing
}

// Count returns one of the row's counts.
func (r row) Count(counter archive.Counter) int64 { return archive.CountsOf(r.GetCounts())[counter] }

// Live reports whether a row may change by itself.
func (p listPage) Live() bool {
	return p.Behind || slices.ContainsFunc(p.Rows, func(r row) bool { return underWay(r.Archive) })
}

func underWay(a *apiv1.Archive) bool {
	return slices.Contains([]apiv1.State{apiv1.State_STATE_PROCESSING, apiv1.State_STATE_IN_REVIEW, apiv1.State_STATE_SCHEDULED}, a.GetState())
}

// With returns the address of the first page, under path, with one setting changed.
func (p listPage) With(path, name, value string) string {
	query := maps.Clone(p.Query)
	query.Set(name, value)
	return path + "?" + query.Encode()
}

func (s *site) list(v *visit) error {
	// The ids that a bulk action leaves ticked are for this one showing, and not for a bookmark.
	query := v.address.Query()
	left := selection{IDs: query["ticked"]}
	if query.Has("ticked") {
		query.Del("ticked")
		v.showAs("/studio?" + query.Encode())
	}
	return s.showList(v, http.StatusOK, left)
}

func (s *site) showList(v *visit, status int, bulk selection) error {
	if v.User.Staff() && v.setting("mid") == "" {
		return v.redirect("/lookup")
	}
	req, badFilter := v.listRequest()
	order, badOrder := v.order()
	err := cmp.Or(badFilter, badOrder)
	if err != nil {
		return err
	}
	p := listPage{
		MID: req.GetMid(), Query: url.Values{}, Orders: orders, Counters: countersFor(order), Bulk: bulk, Made: time.Now(), Trash: req.GetTab() == apiv1.Tab_TAB_TRASH,
		Drafts: req.GetTab() == apiv1.Tab_TAB_DRAFT, Filtered: v.setting("category")+v.setting("visibility")+v.setting("from")+v.setting("to") != "",
	}
	for _, name := range listSettings {
		if value := v.setting(name); value != "" {
			p.Query.Set(name, value)
		}
	}
	p.page, err = readPage(v, shortPage, func(ask pageAsk) (pageReply[row], error) {
		req.OrderBy, req.PageSize, req.PageToken, req.Skip = order.String(), ask.size, ask.token, ask.skip
		found, behind, err := s.listWritten(v, req)
		p.Behind, p.Tabs = p.Behind || behind, tabsOf(found.GetTabCounts(), req.GetTab())
		return pageReply[row]{s.rowsOf(v, found.GetArchives()), found.GetNextPageToken(), int64(found.GetTotalSize())}, err
	})
	if err != nil {
		return err
	}
	return v.render(status, "list", p)
}

func (s *site) rowsOf(v *visit, archives []*apiv1.Archive) (rows []row) {
	for _, a := range archives {
		abridge(a)
		r := row{Archive: a}
		if a.GetState() == apiv1.State_STATE_PROCESSING {
			// If its shard is down, the row does without its bar.
			r.Progress, _ = s.production.GetTimeline(v.ctx, &apiv1.GetTimelineRequest{Id: a.GetBvid(), PageSize: 1})
		}
		rows = append(rows, r)
	}
	return rows
}

func tabsOf(sizes *apiv1.TabCounts, current apiv1.Tab) (tabs []tab) {
	add := func(t apiv1.Tab, size int32) {
		tabs = append(tabs, tab{Tab: t, Name: strings.ToLower(strings.TrimPrefix(t.String(), "TAB_")), Size: int64(size), Current: t == current})
	}
	add(apiv1.Tab_TAB_ALL, sizes.GetAll())
	add(apiv1.Tab_TAB_IN_PROGRESS, sizes.GetInProgress())
	add(apiv1.Tab_TAB_PUBLISHED, sizes.GetPublished())
	add(apiv1.Tab_TAB_FAILED, sizes.GetFailed())
	add(apiv1.Tab_TAB_DRAFT, sizes.GetDraft())
	add(apiv1.Tab_TAB_TRASH, sizes.GetTrash())
	return tabs
}

// countersFor returns the three counts to show. One that the list is sorted by comes first, since a narrow screen has room for no other.
func countersFor(order list.Order) []archive.Counter {
	usual := []archive.Counter{archive.View, archive.Like, archive.Reply}
	for sorted := range archive.Counter(len(archive.Counts{})) {
		if sorted.String() == string(order.Key) {
			others := slices.DeleteFunc(usual, func(c archive.Counter) bool { return c == sorted })
			return []archive.Counter{sorted, others[0], others[1]}
		}
	}
	return usual
}
