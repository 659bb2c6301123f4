// Package projections keeps read models in step with the shards.
//
// A log entry or a change of totals only says which archive to look at. The
// archive is then read whole, as of one moment, and written whole. So applying a
// batch twice is harmless, and a model is never older than its checkpoint.
// A Runner is a follow.Follower, and skips nothing: when it cannot go on it says so, and keeps trying.
//
// A model's documents belong to a build. A new build is filled from the snapshots
// while it follows the logs, and readers get it only once it is full and at least
// as new as anything that they have seen. Until there is such a build, they get ErrFilling.
// When a shard loses history, its part of each build is mended in place, and the rest goes on.
package projections

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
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

// Model is a read model. Each of its builds has a document for each archive, and a checkpoint for each shard.
type Model interface {
	Name() Name
	// Wants reports whether an event can change its archive's document.
	Wants(*storedpb.Event) bool
	// CountsApart reports whether Apply takes a batch's Recounts. Otherwise their archives come as Items.
	CountsApart() bool
	// Render returns the document that the model holds for an item, or nil if it holds none.
	Render(Item) proto.Message

	// Builds says which build has which role. A model that was lost has none.
	Builds(context.Context) (Builds, error)
	// Arrange changes the roles, or fails with ErrOvertaken if they are no longer from.
	// One call either adds an empty build in a vacant role, or moves and removes builds.
	Arrange(ctx context.Context, from, to Builds) error
	// Sweep erases some of what no build with a role needs, and reports whether any is left.
	Sweep(context.Context) (more bool, err error)

	Checkpoints(context.Context, Build) (Checkpoints, error)
	// Apply stores a batch's items and its checkpoint. It fails with ErrOvertaken if
	// the checkpoint's turn has been taken, or its build is neither current nor next.
	Apply(context.Context, Batch) error
	// Scan returns up to limit of the documents after one aid and through another, in order
	// of aid, from a checkpoint's build and shard. They include whatever the checkpoint does.
	Scan(ctx context.Context, at Checkpoint, after, through idgen.AID, limit int) ([]Document, error)
	// Keys is Scan without the documents, which can be megabytes each.
	Keys(ctx context.Context, at Checkpoint, after, through idgen.AID, limit int) ([]Key, error)
}

// Key is what a model needs to remove a document.
type Key struct {
	AID idgen.AID
	MID idgen.MID // zero in a model that does not file by creator
}

// The faults of read models.
var (
	ErrOvertaken = fault.New(fault.Conflict, "CHECKPOINT_OVERTAKEN", "the read model was changed by another process meanwhile")
	ErrFilling   = &fault.Error{
		Code: fault.Unavailable, Reason: "READ_MODEL_FILLING", RetryAfter: time.Second,
		Message: "the read model is new or was lost, and is being filled; try again shortly",
	}
)

// Turn counts the commits to one shard of a build. Each commit names the next turn, so of two projectors that race, one fails.
type Turn int64

// Checkpoint is what a build stores about one shard: the mark up to which it includes the changes, and how far it has been filled.
type Checkpoint struct {
	eventlog.Mark
	Build Build
	Store control.StoreID // empty until the first batch
	Fresh eventlog.Time   // every change before this time is included
	Turn  Turn
	// While a build is being filled, it has only the archives up to the aid Filled. Copied counts those taken from snapshots.
	Filled idgen.AID
	Copied int64
	// Mending means that beyond Filled there are documents from a history that the shard has lost.
	Mending bool
}

// Full reports whether the checkpoint covers every archive of its shard.
func (c Checkpoint) Full() bool { return c.Filled == idgen.MaxAID }

// Covers reports whether the build must already show an item as it is.
func (c Checkpoint) Covers(item Item) bool {
	return item.AID <= c.Filled && c.Era >= item.Era && c.Position >= item.Position && c.Sequence >= item.Totals.Sequence
}

// Checkpoints are one build's, by shard. A shard that was never projected is absent.
type Checkpoints map[idgen.Shard]Checkpoint

// Include reports whether everything up to a cursor is included.
func (all Checkpoints) Include(cursor eventlog.Cursor) bool {
	return !slices.ContainsFunc(cursor, func(m eventlog.Mark) bool {
		c := all[m.Shard]
		return !c.Full() || !c.Includes(m)
	})
}

// CheckpointOf returns a shard's checkpoint in the current build. Its Build is zero if there is none.
func CheckpointOf(ctx context.Context, model Model, shard idgen.Shard) (Checkpoint, error) {
	for {
		builds, err := model.Builds(ctx)
		if err != nil {
			return Checkpoint{}, err
		}
		if at, err := checkpointIn(ctx, model, builds.Current, shard); !errors.Is(err, ErrOvertaken) {
			return at, err
		}
	}
}

func checkpointIn(ctx context.Context, model Model, build Build, shard idgen.Shard) (at Checkpoint, err error) {
	if build != 0 {
		var all Checkpoints
		all, err = model.Checkpoints(ctx, build)
		at = all[shard]
	}
	at.Build, at.Shard = build, shard
	return at, err
}

// Batch is one step of a model on one shard.
type Batch struct {
	// Checkpoint is the one to store, if the model's Turn is still one less.
	Checkpoint
	Recounts []dbproxy.TotalsChange[idgen.AID] // to be applied first
	Items    []Item                            // one that renders to nothing removes its document
}

// Next returns a batch that follows c without moving it.
func (c Checkpoint) Next(items ...Item) Batch {
	c.Turn++
	return Batch{Checkpoint: c, Items: items}
}

// View is an archive as some audience sees it.
type View interface {
	proto.Message
	GetMid() int64
}

// Document is what a model holds for an archive.
type Document struct {
	AID  idgen.AID
	View View
	// Damage names what the model keeps beside View, such as sort keys, that disagrees with it.
	Damage []string
	// Stamp is the item's, in a model that refuses to replace a document with an older one.
	Stamp int64
}

// Unreplaceable is the Stamp of a document that no write would replace, such as one in the wrong place.
const Unreplaceable = math.MaxInt64

// Evicter is a model in which a wrong document can stand in the way of the right one.
type Evicter interface {
	// Evict deletes the archives' documents, whatever their stamps. For a moment
	// afterwards a write of one may be ignored, so check that it applied.
	Evict(context.Context, Build, []idgen.AID) error
}
