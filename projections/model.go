// Package projections keeps read models in step with the shards.
//
// A log entry or a change of totals only says which archive to look at. The
// archive is then read whole, as of one moment, and written whole. So applying a
// batch twice is harmless, and a model is never older than its checkpoint.
// A runner skips nothing: when it cannot go on it says so, and keeps trying.
package projections

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Name is what operators call a read model.
type Name string

// The read models.
const (
	List   Name = "list"
	Public Name = "public"
)

// Model is a read model: a document for each archive, and a checkpoint for each shard.
type Model interface {
	Name() Name
	// Wants reports whether an event can change its archive's document.
	Wants(*events.Event) bool
	// Render returns the document that the model holds for an item, or nil if it holds none.
	Render(Item) proto.Message

	// Checkpoint returns a shard's checkpoint; for a new model, only its shard is set.
	Checkpoint(context.Context, idgen.Shard) (Checkpoint, error)
	// Apply stores a batch's items and its checkpoint, or fails with ErrOvertaken.
	Apply(context.Context, Batch) error
	// Clear removes some of a shard's documents, under the same condition as
	// Apply, and reports whether any may be left.
	Clear(context.Context, Batch) (more bool, err error)
	// Scan returns up to limit of a shard's documents that follow an aid, in order of aid.
	Scan(ctx context.Context, shard idgen.Shard, after idgen.AID, limit int) ([]Document, error)
}

// ErrOvertaken refuses a batch because the checkpoint is no longer the one that it started from.
var ErrOvertaken = fault.New(fault.Conflict, "CHECKPOINT_OVERTAKEN", "the read model was changed by another process meanwhile")

// Turn counts the commits to one shard of a model.
type Turn int64

// Checkpoint is how much of one shard a model includes.
type Checkpoint struct {
	events.Mark
	Totals dbproxy.Sequence
	Store  control.StoreID // empty until the first batch, and while the shard is being cleared
	Fresh  events.Time     // every change before this time is included
	Turn   Turn
	Refill Turn // when documents were last cleared
}

// Covers reports whether the model must already show an item as it is.
func (c Checkpoint) Covers(item Item) bool {
	return c.Position >= item.Position && c.Totals >= item.Totals.Sequence
}

// Batch is one step of a model on one shard.
type Batch struct {
	// Checkpoint is the one to store, if the model's Turn is still one less.
	Checkpoint
	Items []Item // one whose archive does not exist removes its document
}

// Next returns a batch that follows c without moving it.
func (c Checkpoint) Next(items ...Item) Batch {
	c.Turn++
	return Batch{Checkpoint: c, Items: items}
}

// Item is an archive with its totals, as of one moment.
type Item struct {
	archive.Archive
	Totals   dbproxy.Totals
	Position events.Position
}

// ItemOf decodes a record.
func ItemOf(record dbproxy.Record) (Item, error) {
	a, err := archive.Decode(record.AID, record.State, record.Texts)
	return Item{Archive: a, Totals: record.Totals, Position: record.Position}, err
}

// ReadItems reads those of the archives that exist, in order of aid.
func ReadItems(ctx context.Context, shard *dbproxy.Shard, aids []idgen.AID) ([]Item, error) {
	if len(aids) == 0 {
		return nil, nil
	}
	records, _, err := shard.Records(ctx, aids)
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(records))
	for i, record := range records {
		if items[i], err = ItemOf(record); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Document is what a model holds for an archive.
type Document struct {
	AID  idgen.AID
	View proto.Message
	// Damage names what the model keeps beside View, such as sort keys, that disagrees with it.
	Damage []string
}
