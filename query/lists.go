// Package query answers every read. Lists and viewers' archives come from the read
// models; single archives, their histories and the queues come from the shards. It checks what
// is asked, waits for a caller's own writes, and makes page tokens. It changes nothing.
package query

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/list"
)

// The limits of a list call.
const (
	DefaultPageSize = 20
	MaxPageSize     = 100
	MaxQuery        = 500 // characters
	MaxTokens       = 1000
)

// tokenPatience is how long a list waits for the writes that its consistency tokens name.
const tokenPatience = 5 * time.Second

// ErrListBehind is the fault for a list that did not reach a consistency token in time.
var ErrListBehind = &fault.Error{
	Code: fault.Unavailable, Reason: "LIST_BEHIND", RetryAfter: time.Second,
	Message: "the list does not include that write yet; try again, or ask without the consistency token",
}

// Lists serves creators' lists.
type Lists struct {
	engine list.Engine
	shards func() int
	grace  grace
}

// NewLists returns the lists of a store. To check a consistency token, it asks shards how many the store has.
func NewLists(engine list.Engine, shards func() int) *Lists {
	return &Lists{engine: engine, shards: shards}
}

// List returns one page of a creator's archives.
func (l *Lists) List(ctx context.Context, req *apiv1.ListArchivesRequest) (*apiv1.ListArchivesResponse, error) {
	var bad fault.Fields
	q, cursor := parseQuery(&bad, req), l.parseTokens(&bad, req.GetConsistencyToken())
	if err := bad.Err(); err != nil {
		return nil, err
	}

	size := q.Limit
	q.Limit++ // to learn whether there is a next page
	var page list.Page
	err := l.grace.read(ctx, func() (err error) {
		if err = l.await(ctx, cursor); err == nil {
			page, err = l.engine.Search(ctx, q)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	sizes := page.Sizes
	sizes[apiv1.Tab_TAB_ALL] = sizes[apiv1.Tab_TAB_IN_PROGRESS] + sizes[apiv1.Tab_TAB_PUBLISHED] + sizes[apiv1.Tab_TAB_FAILED]
	resp := &apiv1.ListArchivesResponse{
		Archives:  page.Archives[:min(size, len(page.Archives))],
		TotalSize: int32(sizes[q.Tab]),
		TabCounts: &apiv1.TabCounts{
			All:        int32(sizes[apiv1.Tab_TAB_ALL]),
			InProgress: int32(sizes[apiv1.Tab_TAB_IN_PROGRESS]),
			Published:  int32(sizes[apiv1.Tab_TAB_PUBLISHED]),
			Failed:     int32(sizes[apiv1.Tab_TAB_FAILED]),
			Trash:      int32(sizes[apiv1.Tab_TAB_TRASH]),
			Draft:      int32(sizes[apiv1.Tab_TAB_DRAFT]),
		},
	}
	if shown := resp.GetArchives(); len(page.Archives) > size || page.Cut {
		resp.NextPageToken = pageToken(q, list.RowOf(shown[len(shown)-1]).Anchor(q.Key))
	}
	return resp, nil
}

func (l *Lists) await(ctx context.Context, cursor eventlog.Cursor) error {
	if len(cursor) == 0 {
		return nil
	}
	patient, cancel := context.WithTimeout(ctx, tokenPatience)
	defer cancel()
	err := l.engine.Await(patient, cursor)
	if err != nil && patient.Err() != nil && ctx.Err() == nil {
		return ErrListBehind
	}
	return err
}

func (l *Lists) parseTokens(bad *fault.Fields, tokens []string) (all eventlog.Cursor) {
	if len(tokens) > MaxTokens {
		bad.Add("consistency_token", "is given %d times; the most is %d", len(tokens), MaxTokens)
		return nil
	}
	for _, token := range tokens {
		if token == "" {
			continue
		}
		cursor, err := eventlog.ParseCursor(token, l.shards())
		if err != nil {
			bad.Add("consistency_token", "is damaged; pass it exactly as a write returned it")
			return nil
		}
		for _, mark := range cursor {
			all = all.Cover(mark)
		}
	}
	return all
}

func parseQuery(bad *fault.Fields, req *apiv1.ListArchivesRequest) list.Query {
	q := list.Query{
		Filter: parseFilter(bad, req),
		Tab:    cmp.Or(req.GetTab(), apiv1.Tab_TAB_ALL),
		Skip:   Skip(bad, req.GetSkip()),
		Limit:  PageSize(bad, req.GetPageSize(), DefaultPageSize, MaxPageSize),
	}
	if _, known := apiv1.Tab_name[int32(q.Tab)]; !known {
		bad.Add("tab", "is not a known tab")
	}
	q.Key, q.Descending = parseOrder(bad, req.GetOrderBy())
	if token := req.GetPageToken(); token != "" && len(*bad) == 0 {
		if q.After = parsePageToken(q, token); q.After == nil {
			bad.Add("page_token", "is damaged, or is from a list with another filter or order; start again without it")
		}
	}
	return q
}

// PageSize returns the size of page to give a caller who asked for one.
func PageSize(bad *fault.Fields, asked int32, usual, most int) int {
	if asked < 0 {
		bad.Add("page_size", "must not be negative")
	}
	return min(cmp.Or(int(asked), usual), most)
}

// Skip returns how many items to pass over for a caller who asked for that.
func Skip(bad *fault.Fields, asked int32) int {
	if asked < 0 {
		bad.Add("skip", "must not be negative")
	}
	return int(asked)
}

func parseFilter(bad *fault.Fields, req *apiv1.ListArchivesRequest) list.Filter {
	f := list.Filter{
		MID:           idgen.MID(req.GetMid()),
		CategoryID:    req.GetCategoryId(),
		Visibility:    req.GetVisibility(),
		CreatedAfter:  eventlog.TimeOfProto(req.GetCreatedAfter()),
		CreatedBefore: eventlog.TimeOfProto(req.GetCreatedBefore()),
	}
	if f.MID < 1 {
		bad.Add("mid", "must be a positive number")
	}
	if _, known := apiv1.Visibility_name[int32(f.Visibility)]; !known {
		bad.Add("visibility", "must be VISIBILITY_PUBLIC or VISIBILITY_PRIVATE")
	}
	if req.GetCreatedBefore() != nil && f.CreatedBefore == 0 {
		f.CreatedBefore = -1 // The caller named the epoch itself, but zero would mean no limit.
	}

	text := req.GetQuery()
	if utf8.RuneCountInString(text) > MaxQuery || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		bad.Add("query", "must be text of at most %d characters", MaxQuery)
		return f
	}
	f.Terms = list.Terms(text)
	if len(strings.Fields(text)) == 1 {
		// A bvid's case matters, so it is read before folding.
		f.AID, _ = idgen.Find(strings.TrimSpace(text))
	}
	return f
}

func parseOrder(bad *fault.Fields, orderBy string) (key list.SortKey, descending bool) {
	words := strings.Fields(strings.ToLower(orderBy))
	if len(words) == 0 {
		return list.CreatedAt, true
	}
	key, direction := list.SortKey(strings.TrimPrefix(words[0], "counts.")), strings.Join(words[1:], " ")
	if !slices.Contains(list.SortKeys, key) || direction != "" && direction != "asc" && direction != "desc" {
		bad.Add("order_by", "must be one of %v, and then asc or desc", list.SortKeys)
	}
	return key, direction == "desc"
}
