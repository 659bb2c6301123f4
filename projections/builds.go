package projections

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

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
func Heads(ctx context.Context, store *dbproxy.Store) (ends events.Cursor, err error) {
	for _, shard := range store.Shards() {
		head, err := shard.Head(ctx)
		if err != nil {
			return nil, err
		}
		ends = append(ends, head.Mark(head.Position))
	}
	return ends, nil
}

// keeper sees to it that a model has a current build, that readers get it as soon
// as they may, and that the others go away. Any number can work on one model.
type keeper struct {
	store *dbproxy.Store
	model Model

	// The served build stopped changing when candidate became current, so it
	// shows nothing beyond goal, which was read after that.
	candidate Build
	goal      events.Cursor
}

// tend takes one step, and reports whether it should soon take another.
func (k *keeper) tend(ctx context.Context) (busy bool, err error) {
	from, err := k.model.Builds(ctx)
	if err != nil {
		return false, err
	}
	to := from
	switch from.Current {
	case 0:
		to.Current = NewBuild()
	case from.Served:
		return k.model.Sweep(ctx)
	default:
		if ready, err := k.ready(ctx, from.Current); err != nil || !ready {
			return true, err
		}
		to.Served = from.Current
	}
	return true, k.model.Arrange(ctx, from, to)
}

func (k *keeper) ready(ctx context.Context, build Build) (bool, error) {
	if k.candidate != build {
		goal, err := Heads(ctx, k.store)
		if err != nil {
			return false, err
		}
		k.candidate, k.goal = build, goal
	}
	at, err := k.model.Checkpoints(ctx, build)
	return at.Include(k.goal), err
}
