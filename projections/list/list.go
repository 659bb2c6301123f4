// Package list is each creator's list of archives: what can be asked of it, and
// the embedded engine that answers from an SQLite file.
//
// Every engine gives the same answer to a Query. Order is total, with the aid
// breaking ties, so paging from an Anchor neither repeats nor skips an archive.
package list

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// Engine stores and searches the lists.
type Engine interface {
	projections.Model
	// Await returns once Search includes everything up to the cursor, or when ctx ends.
	Await(context.Context, eventlog.Cursor) error
	// Search answers from the served build, or fails with projections.ErrFilling.
	Search(context.Context, Query) (Page, error)
	Close() error
}

// Filter picks some of one creator's archives, in any tab. A zero field picks all.
type Filter struct {
	MID           idgen.MID
	Terms         []string  // folded; each must occur in the title or in one tag
	AID           idgen.AID // matches in place of a single term
	CategoryID    int32
	Visibility    apiv1.Visibility
	CreatedAfter  eventlog.Time // inclusive
	CreatedBefore eventlog.Time
}

// Query asks for one page.
type Query struct {
	Filter
	Tab        apiv1.Tab // not unspecified
	Key        SortKey
	Descending bool
	After      *Anchor
	Skip       int // how many to pass over, after the anchor
	Limit      int
}

// Anchor is an archive's place in an order.
type Anchor struct {
	Value int64
	AID   idgen.AID
}

// Page is the answer to a Query.
type Page struct {
	Archives []*apiv1.Archive
	// Cut means that the page ends short of the query's limit, because more archives would take too many bytes.
	Cut bool
	// Sizes counts the archives that the filter picks in each tab but TAB_ALL.
	Sizes map[apiv1.Tab]int
}

// SortKey is the API's name for something that a list can be ordered by.
type SortKey string

// The keys besides the counters.
const (
	CreatedAt   SortKey = "created_at"
	PublishedAt SortKey = "published_at"
)

// Order is a key and a direction.
type Order struct {
	Key        SortKey
	Descending bool
}

// NewestFirst is the usual order, and one in which no archive ever moves.
var NewestFirst = Order{Key: CreatedAt, Descending: true}

// String spells the order as a list call's order_by.
func (o Order) String() string {
	if o.Descending {
		return string(o.Key) + " desc"
	}
	return string(o.Key) + " asc"
}

// SortKeys is every key.
var SortKeys = func() []SortKey {
	keys := []SortKey{CreatedAt, PublishedAt}
	for counter := range archive.Counter(len(archive.Counts{})) {
		keys = append(keys, SortKey(counter.String()))
	}
	return keys
}()

// Fold returns text as it is compared in a search: in NFKC, with case folded.
func Fold(text string) string {
	// Folding can undo the normal form, as with "ǰ".
	return norm.NFKC.String(cases.Fold().String(norm.NFKC.String(text)))
}

// Terms splits a query into distinct folded terms.
func Terms(query string) []string {
	return slices.Compact(slices.Sorted(strings.FieldsSeq(Fold(query))))
}

// Base is the part of a projections.Model that is the same on every engine.
type Base struct{}

// Name implements projections.Model.
func (Base) Name() projections.Name { return projections.List }

// Wants implements projections.Model.
func (Base) Wants(*storedpb.Event) bool { return true }

// CountsApart implements projections.Model.
func (Base) CountsApart() bool { return false }

// Render implements projections.Model.
func (Base) Render(item projections.Item) proto.Message {
	if item.Gone() {
		return nil
	}
	return item.OwnerView(item.Totals.Counts)
}
