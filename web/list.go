package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/download"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

const (
	pageSize = 30

	writtenLife  = 10 * time.Minute
	writtenBytes = 1200 // of consistency tokens, which then fit a cookie even when escaped
)

var orders = []string{
	"created_at desc", "created_at asc", "published_at desc",
	"view desc", "like desc", "coin desc", "favorite desc", "share desc", "reply desc", "danmaku desc",
}

type listPage struct {
	MID         int64
	Query       url.Values // all that chooses what is shown
	Orders      []string
	Tabs        []tab
	Trash       bool
	Filtered    bool // by more than the search
	Behind      bool
	Rows        []row
	First, Last int
	Total       int64

	Previous, Next string
	Refused        selection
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
	query.Del("page")
	query.Del("after")
	query.Set(name, value)
	if value == "" {
		query.Del(name)
	}
	return path + "?" + query.Encode()
}

func (s *site) list(v *visit) error { return s.showList(v, http.StatusOK, selection{}) }

func (s *site) showList(v *visit, status int, refused selection) error {
	if v.User.Staff() && v.value("mid") == "" {
		return v.redirect("/lookup")
	}
	req, err := v.listRequest()
	if err != nil {
		return err
	}
	trail := v.trail()
	number, _ := strconv.Atoi(v.value("page")) // A missing or bad number counts as none.
	number = max(number, len(trail)+1)
	if len(trail) == 0 {
		number = 1
	}
	first, token := splitStep(trail.token(), (number-1)*pageSize+1)
	req.PageSize, req.PageToken, req.OrderBy = pageSize, token, v.value("sort")
	found, behind, err := s.listWritten(v, req)
	if err != nil {
		return err
	}

	p := listPage{
		MID: req.GetMid(), Query: url.Values{}, Orders: orders, Refused: refused, Behind: behind, Trash: req.GetTab() == apiv1.Tab_TAB_TRASH,
		Filtered: v.value("category")+v.value("visibility")+v.value("from")+v.value("to") != "",
		First:    first, Last: first + len(found.GetArchives()) - 1, Total: int64(found.GetTotalSize()),
	}
	for _, name := range []string{"mid", "tab", "q", "sort", "category", "visibility", "from", "to"} {
		if value := v.value(name); value != "" {
			p.Query.Set(name, value)
		}
	}
	sizes := found.GetTabCounts()
	for i, size := range []int32{sizes.GetAll(), sizes.GetInProgress(), sizes.GetPublished(), sizes.GetFailed(), sizes.GetTrash()} {
		t := apiv1.Tab_TAB_ALL + apiv1.Tab(i)
		p.Tabs = append(p.Tabs, tab{Tab: t, Name: strings.ToLower(strings.TrimPrefix(t.String(), "TAB_")), Size: int64(size), Current: t == req.GetTab()})
	}
	for _, a := range found.GetArchives() {
		r := row{Archive: a}
		if a.GetState() == apiv1.State_STATE_PROCESSING {
			// If its shard is down, the row does without its bar.
			r.Progress, _ = s.production.GetTimeline(v.ctx, &apiv1.GetTimelineRequest{Id: a.GetBvid(), PageSize: 1})
		}
		p.Rows = append(p.Rows, r)
	}

	p.link(number, trail, found.GetNextPageToken())
	return v.render(status, "list", p)
}

// link leads to the pages on either side of the one that a trail of page tokens ends at.
func (p *listPage) link(number int, at trail, next string) {
	pageAt := func(number int, at trail) string {
		return p.With("/studio", "page", strconv.Itoa(number)) + "&" + at.query()
	}
	if len(at) > 1 {
		p.Previous = pageAt(number-1, at.back())
	} else if number == 2 {
		p.Previous = p.With("/studio", "page", "")
	}
	if next != "" {
		p.Next = pageAt(number+1, at.onward(fmt.Sprint(p.Last+1, ".", next)))
	}
}

// splitStep reads a step of the list's trail: the number of the page's first row, a dot, and its page
// token. Without that number it returns a guess, which is too high if pages of large videos had fewer rows.
func splitStep(step string, guess int) (first int, token string) {
	number, token, _ := strings.Cut(step, ".")
	if first, err := strconv.Atoi(number); err == nil && first > 0 && token != "" {
		return first, token
	}
	return guess, step
}

// listRequest reads whose archives are wanted, and the filters.
func (v *visit) listRequest() (*apiv1.ListArchivesRequest, error) {
	mid, badMID := strconv.ParseInt(cmp.Or(strings.TrimSpace(v.value("mid")), fmt.Sprint(int64(v.User.MID))), 10, 64)
	category, goodCategory := parseCategory(v.value("category"))
	tab, goodTab := apiv1.Tab_value["TAB_"+strings.ToUpper(cmp.Or(v.value("tab"), "all"))]
	visibility, goodVisibility := apiv1.Visibility_value["VISIBILITY_"+strings.ToUpper(cmp.Or(v.value("visibility"), "unspecified"))]
	from, badFrom := v.midnight(v.value("from"), 0)
	to, badTo := v.midnight(v.value("to"), 1)
	if cmp.Or(badMID, badFrom, badTo) != nil || !goodCategory || !goodTab || !goodVisibility {
		return nil, errBadAddress
	}
	return &apiv1.ListArchivesRequest{
		Mid: mid, Tab: apiv1.Tab(tab), Query: v.value("q"), CategoryId: category, Visibility: apiv1.Visibility(visibility),
		CreatedAfter: from, CreatedBefore: to,
	}, nil
}

// midnight returns the start of a day, or of one some days later, in the visitor's zone.
func (v *visit) midnight(day string, later int) (*timestamppb.Timestamp, error) {
	if day == "" {
		return nil, nil
	}
	t, err := time.ParseInLocation(time.DateOnly, day, v.Zone)
	return timestamppb.New(t.AddDate(0, 0, later)), err
}

// remember keeps a write's consistency token in the browser, so that its lists include the write.
func (v *visit) remember(token string) {
	v.written = append(v.written, strings.Fields(token)...)
	for len(v.written) > 1 && len(strings.Join(v.written, " ")) > writtenBytes {
		v.written = v.written[1:]
	}
	v.setCookie(writtenCookie, strings.Join(v.written, " "), writtenLife)
}

// listWritten lists with what this browser has written. If that cannot be had, an older list is better than none.
func (s *site) listWritten(v *visit, req *apiv1.ListArchivesRequest) (found *apiv1.ListArchivesResponse, behind bool, err error) {
	req.ConsistencyToken = v.written
	found, err = s.lists.ListArchives(v.ctx, req)
	if err == nil || len(req.GetConsistencyToken()) == 0 {
		return found, false, err
	}
	behind = client.Reason(err) == "LIST_BEHIND"
	req.ConsistencyToken = nil
	unusable := status.Code(err) == codes.InvalidArgument || status.Code(err) == codes.FailedPrecondition
	if found, err = s.lists.ListArchives(v.ctx, req); err == nil && unusable {
		v.dropCookie(writtenCookie)
	}
	return found, behind, err
}

func (s *site) export(v *visit) error {
	req, err := v.listRequest()
	if err != nil {
		return err
	}
	req.PageSize = download.PageSize
	first, behind, err := s.listWritten(v, req)
	if err != nil {
		return err
	}
	file := download.File{Name: fmt.Sprint("archives-", req.GetMid()), Format: rowfile.CSV, Lists: s.lists, Request: req, First: first}
	file.Rows = apiv1.NewImportServiceClient(s.Conn)
	if v.value("format") == string(rowfile.JSONL) {
		file.Format = rowfile.JSONL
	}
	if behind {
		file.Name += "-before-your-last-change" // A download has nowhere else to say so.
	}
	file.Send(v.ctx, v.w)
	return nil
}
