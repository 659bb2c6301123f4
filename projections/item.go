package projections

import (
	"context"
	"slices"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Item is an archive with its totals, as of one moment.
type Item struct {
	archive.Archive
	Totals   dbproxy.Totals
	Era      eventlog.Era // the shard's at that moment
	Position eventlog.Position
}

// Gone reports whether no read model may hold any of the item's text.
func (i Item) Gone() bool { return !i.Exists() || i.Purged() }

// Stamp rises with every change to the archive or to its totals. It also rises
// with the era, above whatever the archive had reached in a history that was lost.
func (i Item) Stamp() int64 {
	floor := i.Era.Floor()
	return max(int64(i.Version()), floor) + max(int64(i.Totals.Sequence), floor)
}

// ItemOf decodes a record that was read in an era.
func ItemOf(record dbproxy.Record[idgen.AID], era eventlog.Era) (Item, error) {
	a, err := archive.Decode(record.ID, record.State, record.Texts)
	return NewItem(a, record.Stored, era), err
}

// NewItem is ItemOf for an archive that is decoded already.
func NewItem(a archive.Archive, stored dbproxy.Stored, era eventlog.Era) Item {
	return Item{Archive: a, Totals: stored.Totals, Era: era, Position: stored.Position}
}

// ReadItems reads those of the archives that exist, in order of aid, however large they are.
func ReadItems(ctx context.Context, shard *dbproxy.Shard, aids []idgen.AID) ([]Item, error) {
	records, head, err := command.Archives(shard).Records(ctx, aids)
	if err != nil {
		return nil, err
	}
	return appendItems(nil, dbproxy.Page[idgen.AID]{Records: records, Head: head})
}

func appendItems(items []Item, page dbproxy.Page[idgen.AID]) ([]Item, error) {
	items = slices.Grow(items, len(page.Records))
	for _, record := range page.Records {
		item, err := ItemOf(record, page.Head.Era)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
