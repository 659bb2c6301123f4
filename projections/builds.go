package projections

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
)

// Build names one filling of a model. Zero is none.
type Build int32

// NewBuild returns a name for a build. It is random because a model that was lost
// cannot count, and a batch meant for an earlier build must not land in this one.
func NewBuild() Build { return 1 + rand.N[Build](math.MaxInt32) }

// Builds are the roles of a model's builds. A rebuild goes from Next through Current to Served.
type Builds struct {
	Served  Build // what readers get; it is full
	Current Build // what the runner projects; the served one, except while it is about to be
	Next    Build // what a rebuild is filling
}

// Has reports whether a build has any role.
func (b Builds) Has(build Build) bool {
	return build != 0 && slices.Contains([]Build{b.Served, b.Current, b.Next}, build)
}

// Serving fails unless the model has a build for readers.
func Serving(ctx context.Context, model Model) error {
	builds, err := model.Builds(ctx)
	if err == nil && builds.Served == 0 {
		return ErrFilling
	}
	return err
}

// Discard takes away a build's roles, and so leaves it to be swept.
func Discard(ctx context.Context, model Model, build Build) error {
	from, err := model.Builds(ctx)
	if err != nil || !from.Has(build) {
		return err
	}
	to := from
	for _, role := range []*Build{&to.Served, &to.Current, &to.Next} {
		if *role == build {
			*role = 0
		}
	}
	return model.Arrange(ctx, from, to)
}

// Heads returns the ends of all the logs.
func Heads(ctx context.Context, store *dbproxy.Store) (events.Cursor, error) {
	ends := make(events.Cursor, len(store.Shards()))
	var reading errgroup.Group
	for i, shard := range store.Shards() {
		reading.Go(func() error {
			head, err := shard.Head(ctx)
			ends[i] = head.Mark(head.Position)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return ends, nil
}

// SwapPatience is how long the served build may stand still while a newer one catches up with it.
// After that the swap is undone, and the served build is projected again.
const SwapPatience = 2 * time.Second

// unswapped returns the roles as they were before the current build was made current.
func (b Builds) unswapped() Builds {
	return Builds{Served: b.Served, Current: b.Served, Next: b.Current}
}

// keeper sees to it that a model has a current build, that readers get it as soon
// as they may, and that the others go away. Any number can work on one model.
type keeper struct {
	store   *dbproxy.Store
	model   Model
	current atomic.Int32 // the current Build, as of the last step

	// The served build stopped changing when candidate became current, so it
	// shows nothing beyond goal, which was read after that.
	candidate Build
	since     time.Time // when this keeper found candidate current
	goal      events.Cursor
}

// tend takes one step, and reports whether it should soon take another.
func (k *keeper) tend(ctx context.Context) (busy bool, err error) {
	from, err := k.model.Builds(ctx)
	if err != nil {
		return false, err
	}
	k.current.Store(int32(from.Current))
	if k.candidate != from.Current {
		k.candidate, k.since, k.goal = from.Current, time.Now(), nil
	}
	to := from
	switch from.Current {
	case 0:
		to.Current = cmp.Or(from.Served, NewBuild())
	case from.Served:
		return k.model.Sweep(ctx)
	default:
		ready, err := k.ready(ctx, from)
		switch {
		case from.Served != 0 && (err != nil || time.Since(k.since) > SwapPatience):
			to = from.unswapped()
		case err != nil || !ready:
			return true, err
		default:
			to.Served = from.Current
		}
	}
	return true, k.model.Arrange(ctx, from, to)
}

// ready reports whether the current build has all that the served one can have shown.
func (k *keeper) ready(ctx context.Context, builds Builds) (_ bool, err error) {
	if builds.Served != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, k.since.Add(SwapPatience))
		defer cancel()
	}
	if k.goal == nil {
		if k.goal, err = Heads(ctx, k.store); err != nil {
			return false, err
		}
	}
	at, err := k.model.Checkpoints(ctx, builds.Current)
	return at.Include(k.goal), err
}
