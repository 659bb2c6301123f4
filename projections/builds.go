package projections

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/projections/follow"
)

// Build names one filling of a model. Zero is none.
type Build int32

// NewBuild returns a name for a build. It is random because a counter would start over
// when a model is lost, and a batch meant for an earlier build must not land in this one.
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

// SwapPatience is how long a new build may come no nearer to the served one, which stands still
// meanwhile. After that the swap is undone, and the served build is projected again.
const SwapPatience = 4 * time.Second

// unswapped returns the roles as they were before the current build was made current.
func (b Builds) unswapped() Builds {
	return Builds{Served: b.Served, Current: b.Served, Next: b.Current}
}

// keeper gives a model a current build, has it served once it has caught up with the one that is
// served, and erases the builds that have no role. Any number of keepers can work on one model.
type keeper struct {
	store   *dbproxy.Store
	model   Model
	current *atomic.Int32 // is set to the current Build at each step

	// The served build stopped changing when candidate became current, so it
	// shows nothing beyond goal, which was read after that.
	candidate Build
	goal      eventlog.Cursor
	reached   eventlog.Position // the sum of candidate's positions, each counted up to its goal
	movedAt   time.Time         // when this keeper found candidate current, or nearer to goal
}

// tend takes one step, and reports whether it should soon take another.
func (k *keeper) tend(ctx context.Context) (busy bool, err error) {
	began := time.Now()
	from, err := k.model.Builds(ctx)
	if err != nil {
		return false, err
	}
	k.current.Store(int32(from.Current))
	if k.candidate != from.Current {
		k.candidate, k.goal, k.reached, k.movedAt = from.Current, nil, 0, began
	}
	to := from
	switch from.Current {
	case 0:
		to.Current = cmp.Or(from.Served, NewBuild())
	case from.Served:
		return k.model.Sweep(ctx)
	default:
		at, err := k.checkpoints(ctx, from)
		switch {
		case from.Served != 0 && (err != nil || time.Since(k.movedAt) > SwapPatience):
			to = from.unswapped()
		case err != nil:
			return true, err
		case !at.Include(k.goal):
			k.noteProgress(at, began)
			return true, nil
		default:
			to.Served = from.Current
		}
	}
	return true, k.model.Arrange(ctx, from, to)
}

// checkpoints returns the current build's, having first read the goal if need be.
func (k *keeper) checkpoints(ctx context.Context, builds Builds) (_ Checkpoints, err error) {
	if builds.Served != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, k.movedAt.Add(SwapPatience))
		defer cancel()
	}
	if k.goal == nil {
		if k.goal, err = follow.Heads(ctx, k.store); err != nil {
			return nil, err
		}
	}
	return k.model.Checkpoints(ctx, builds.Current)
}

// noteProgress gives the swap more time if the build has come nearer to the goal. The goal is fixed, so this cannot go on for ever.
func (k *keeper) noteProgress(at Checkpoints, now time.Time) {
	var reached eventlog.Position
	for _, end := range k.goal {
		reached += min(at[end.Shard].Position, end.Position)
	}
	if reached > k.reached {
		k.reached, k.movedAt = reached, now
	}
}
