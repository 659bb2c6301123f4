package list

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// Row is what an engine filters and sorts an archive by.
type Row struct {
	MID         idgen.MID
	AID         idgen.AID
	Tab         apiv1.Tab
	Visibility  apiv1.Visibility
	CategoryID  int32
	CreatedAt   eventlog.Time
	PublishedAt eventlog.Time
	Counts      archive.Counts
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
		CreatedAt:   eventlog.TimeOfProto(a.GetCreatedAt()),
		PublishedAt: eventlog.TimeOfProto(a.GetPublishedAt()),
		Counts:      archive.CountsOf(a.GetCounts()),
		Search:      Fold(a.GetTitle() + "\n" + strings.Join(a.GetTags(), "\n")),
	}
}

// Anchor returns the row's place in the order of a key.
func (r Row) Anchor(key SortKey) Anchor {
	values := append([]int64{int64(r.CreatedAt), int64(r.PublishedAt)}, r.Counts[:]...)
	return Anchor{Value: values[slices.Index(SortKeys, key)], AID: r.AID}
}

// Document decodes the archive that an engine stores with the row, and checks that they agree.
func (r Row) Document(encoded []byte) projections.Document {
	view := new(apiv1.Archive)
	doc := projections.Document{AID: r.AID, View: view}
	if proto.Unmarshal(encoded, view) != nil {
		doc.Damage = []string{"encoding"}
		return doc
	}
	want := RowOf(view)
	if r == want {
		return doc
	}
	for name, agrees := range map[string]bool{
		"aid": r.AID == want.AID, "mid": r.MID == want.MID, "tab": r.Tab == want.Tab, "visibility": r.Visibility == want.Visibility,
		"category_id": r.CategoryID == want.CategoryID, "created_at": r.CreatedAt == want.CreatedAt,
		"published_at": r.PublishedAt == want.PublishedAt, "counts": r.Counts == want.Counts, "search": r.Search == want.Search,
	} {
		if !agrees {
			doc.Damage = append(doc.Damage, name+" key")
		}
	}
	slices.Sort(doc.Damage)
	return doc
}
