package elastic

import (
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/list"
)

// Tombstone is all that stays of a purged archive. It names no creator, so no list has it.
type Tombstone struct {
	AID   idgen.AID   `json:"aid"`
	Shard idgen.Shard `json:"shard"`
}

// Document is an archive in an index: a list.Row, and the archive itself.
// A sort key that is zero is left out, which spares the cluster a field.
type Document struct {
	Tombstone
	MID         idgen.MID        `json:"mid"`
	Tab         apiv1.Tab        `json:"tab"`
	Visibility  apiv1.Visibility `json:"visibility"`
	CategoryID  int32            `json:"category_id"`
	CreatedAt   eventlog.Time    `json:"created_at"`
	PublishedAt eventlog.Time    `json:"published_at,omitzero"`
	View        int64            `json:"view,omitzero"`
	Like        int64            `json:"like,omitzero"`
	Coin        int64            `json:"coin,omitzero"`
	Favorite    int64            `json:"favorite,omitzero"`
	Share       int64            `json:"share,omitzero"`
	Reply       int64            `json:"reply,omitzero"`
	Danmaku     int64            `json:"danmaku,omitzero"`
	Search      string           `json:"search"`
	Archive     []byte           `json:"archive"` // a gaojian.v1.Archive
	// Size is that of a large Archive, so that a search can pass over one without reading it.
	Size int `json:"size,omitzero"`
}

// largeArchive is less than an archive's share of the longest page.
const largeArchive = 8 << 10

// DocumentOf returns the document of an archive that lies on a shard of the store.
func DocumentOf(view *apiv1.Archive, shard idgen.Shard) (Document, error) {
	encoded, err := proto.Marshal(view)
	r, size := list.RowOf(view), 0
	if len(encoded) > largeArchive {
		size = len(encoded)
	}
	return Document{
		Tombstone: Tombstone{AID: r.AID, Shard: shard},
		MID:       r.MID, Tab: r.Tab, Visibility: r.Visibility, CategoryID: r.CategoryID, CreatedAt: r.CreatedAt, PublishedAt: r.PublishedAt,
		View: r.Counts[archive.View], Like: r.Counts[archive.Like], Coin: r.Counts[archive.Coin], Favorite: r.Counts[archive.Favorite],
		Share: r.Counts[archive.Share], Reply: r.Counts[archive.Reply], Danmaku: r.Counts[archive.Danmaku],
		Search: r.Search, Archive: encoded, Size: size,
	}, err
}

func (d Document) row() list.Row {
	return list.Row{
		AID: d.AID, MID: d.MID, Tab: d.Tab, Visibility: d.Visibility, CategoryID: d.CategoryID, CreatedAt: d.CreatedAt, PublishedAt: d.PublishedAt,
		Counts: archive.Counts{d.View, d.Like, d.Coin, d.Favorite, d.Share, d.Reply, d.Danmaku}, Search: d.Search,
	}
}
