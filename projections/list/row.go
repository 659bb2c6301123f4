package list

import (
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

// Row is what an engine filters and sorts an archive by.
type Row struct {
	MID         idgen.MID
	AID         idgen.AID
	Tab         apiv1.Tab
	Visibility  apiv1.Visibility
	CategoryID  int32
	CreatedAt   events.Time
	PublishedAt events.Time
	Counts      events.Counts
	// Search is the folded title and tags, a line each. A term holds no white
	// space, so it cannot run from one into the next.
	Search string
}

// RowOf derives an archive's row.
func RowOf(a *apiv1.Archive) Row {
	return Row{
		MID:         idgen.MID(a.GetMid()),
		AID:         idgen.AID(a.GetAid()),
		Tab:         archive.TabOf(a.GetState()),
		Visibility:  a.GetVisibility(),
		CategoryID:  a.GetCategoryId(),
		CreatedAt:   events.TimeOfProto(a.GetCreatedAt()),
		PublishedAt: events.TimeOfProto(a.GetPublishedAt()),
		Counts:      archive.CountsOf(a.GetCounts()),
		Search:      Fold(a.GetTitle() + "\n" + strings.Join(a.GetTags(), "\n")),
	}
}

// Anchor returns the row's place in the order of a key.
func (r Row) Anchor(key SortKey) Anchor {
	values := append([]int64{int64(r.CreatedAt), int64(r.PublishedAt)}, r.Counts[:]...)
	return Anchor{Value: values[slices.Index(SortKeys, key)], AID: r.AID}
}
