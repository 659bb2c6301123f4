package migrations

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// The phases that a move reports.
const (
	PhaseCopying   = "copying"
	PhaseCatchUp   = "catching up"
	PhaseVerifying = "verifying"
	PhaseReady     = "ready"
	PhaseCutover   = "cutting over"
	PhaseMoved     = "moved"
)

// step is a point in a move at which a test can stop it, as a crash would.
type step string

const (
	reserved step = "reserved"
	taken    step = "taken"
	copying  step = "copying"
	copied   step = "copied"
	verified step = "verified"
	fencing  step = "fencing"
	fenced   step = "fenced"
	drained  step = "drained"
	switched step = "switched"
	opened   step = "opened"
)

const (
	readyPoll = 100 * time.Millisecond
	// fenceTimeout has a mover give up its cut-over well before a waiting write would call that off.
	fenceTimeout = dbproxy.FenceLimit / 2
	// reopenTimeout bounds the opening of a copy after the fence.
	reopenTimeout = 5 * time.Second
	// spareTimeout bounds work on a copy that the shard has left, whose server may be down.
	spareTimeout = 5 * time.Second
)

var errStartOver = fault.New(fault.Unavailable, "MOVE_OVERTAKEN", "the shard was reopened or restored during the move")

// moveState is what a move saves. It never runs ahead of what the target has committed.
type moveState struct {
	Shard idgen.Shard `json:"shard"`
	To    sqldb.Ref   `json:"to"`

	Taken    bool `json:"taken"`  // the target has been emptied, or is being reused
	Reused   bool `json:"reused"` // it is a copy that the shard once left, and needs only the later changes
	Copied   bool `json:"copied"`
	Verified bool `json:"verified"`

	// Through has the last key that was copied of each table.
	Through map[dbproxy.Table]dbproxy.Key `json:"through"`
	Rows    int64                         `json:"rows"`
}

// move is one run of a move's job.
type move struct {
	*Mover
	*job.Run[moveState]
	shard       *dbproxy.Shard
	to          sqldb.URL
	reservation control.Reservation

	source  *dbproxy.Copy
	target  dbproxy.Filling
	applied dbproxy.Point // up to which the target has the source's changes
	active  dbproxy.Head  // the source's, when the run began
	total   int64         // rows, roughly
}

// runMove is a move's job. It runs again, from the saved state, after a failure that may pass or the death of its instance.
func (m *Mover) runMove(ctx context.Context, run *job.Run[moveState]) error {
	to, err := m.control.Resolve(run.State.To)
	if err != nil {
		return err
	}
	mv := &move{Mover: m, Run: run, shard: m.store.Shards()[run.State.Shard], to: to}
	if !run.Steering().Cancel {
		// Once the operator has cancelled, any failure counts as that, since a cancel must work while a database is down.
		if err := mv.attempt(ctx); err == nil || ctx.Err() != nil || !run.Steering().Cancel {
			return err
		}
	}
	return mv.cancel(ctx)
}

// reserve voids the reservations of all earlier runs, and reports whether one of them has switched the shard map already.
// It fails if this run has itself been replaced.
func (mv *move) reserve(ctx context.Context) (arrived bool, err error) {
	if mv.reservation, err = mv.control.Reserve(ctx, mv.State.Shard); err != nil {
		return false, err
	}
	return mv.reservation.From.URL.String() == mv.to.String(), mv.CheckLease(ctx)
}

// attempt takes the move through its steps. What an earlier run has copied is not copied again.
func (mv *move) attempt(ctx context.Context) (err error) {
	if mv.active, err = mv.shard.EnsureOpen(ctx); err != nil {
		return err
	}
	switch arrived, err := mv.reserve(ctx); {
	case err != nil:
		return err
	case arrived:
		return mv.finish(ctx)
	case mv.reservation.From.Generation != mv.active.Generation:
		return errStartOver
	}
	mv.reached(reserved)

	if mv.source, err = dbproxy.OpenCopy(ctx, mv.reservation.From.URL, mv.State.Shard); err != nil {
		return err
	}
	defer mv.source.Close()
	if mv.total, err = mv.source.EstimateRows(ctx); err != nil {
		return err
	}
	if err := mv.openTarget(ctx); err != nil {
		return err
	}
	defer mv.target.Copy.Close()

	for _, next := range []func(context.Context) error{
		mv.takeTarget,
		mv.copy,
		mv.awaitCutoverSignal,
		mv.checkInstances,
		mv.verify,
		mv.checkInstances, // again, since verifying can take hours
		mv.narrowGap,
		mv.cutOver,
		mv.finish,
	} {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

// openTarget makes the target's tables and lists it as a spare. Unless it holds what an earlier run copied, the move starts afresh.
func (mv *move) openTarget(ctx context.Context) error {
	found, err := mv.survey(ctx, mv.to, mv.State.Shard)
	if err != nil {
		return err
	}
	reuse, err := reusable(mv.to, found, mv.active)
	if err != nil {
		return err
	}
	if reuse || found.Store == "" || found.Era != mv.active.Era {
		mv.State = moveState{Shard: mv.State.Shard, To: mv.State.To, Taken: reuse, Reused: reuse, Copied: reuse}
	}
	if err := errors.Join(mv.Save(ctx), mv.control.AddSpare(ctx, mv.State.Shard, mv.to)); err != nil {
		return err
	}
	mv.target.Generation = mv.reservation.Generation
	mv.target.Copy, err = dbproxy.CreateCopy(ctx, mv.to, mv.State.Shard)
	return err
}

// makeStandby marks a copy as the standby of a reservation. It refuses the shard's active copy, and the standby of a later reservation.
func makeStandby(h *dbproxy.Head, store control.StoreID, reservation control.Reservation) error {
	if h.Store != "" && (h.Store != store || h.Generation > reservation.Generation || h.Generation == reservation.From.Generation) {
		return dbproxy.ErrCopyTaken
	}
	h.Store, h.Generation, h.Fence = store, reservation.Generation, dbproxy.Standby
	return nil
}

// takeTarget makes the target this run's standby, and empties it of an abandoned move's rows.
func (mv *move) takeTarget(ctx context.Context) error {
	head, err := mv.target.Copy.SetHead(ctx, func(h *dbproxy.Head) error {
		h.Era = mv.active.Era
		return makeStandby(h, mv.control.ID(), mv.reservation)
	})
	if err != nil {
		return err
	}
	mv.applied = head.Point()
	mv.reached(taken)
	if mv.State.Taken {
		return nil
	}
	mv.applied, mv.State.Taken = mv.active.Point(), true
	if err := mv.probe(ctx); err != nil {
		return err
	}
	if err := mv.target.Clear(ctx); err != nil {
		return err
	}
	if err := mv.target.Apply(ctx, mv.applied); err != nil {
		return err
	}
	return mv.Save(ctx)
}

// probe asks every other instance whether it can reach the target.
func (mv *move) probe(ctx context.Context) error {
	return mv.leases.Ask(ctx, control.Probe{Shard: mv.State.Shard, Place: mv.State.To, Generation: mv.reservation.Generation})
}

// awaitCutoverSignal keeps a verified target caught up until the operator asks for the cut-over.
func (mv *move) awaitCutoverSignal(ctx context.Context) error {
	if mv.Steering().Has(cutover) {
		return nil
	}
	if !mv.State.Verified {
		if err := mv.verify(ctx); err != nil {
			return err
		}
	}
	mv.State.Verified = true
	for !mv.Steering().Has(cutover) {
		if _, err := mv.catchUp(ctx, nil); err != nil {
			return err
		}
		first := mv.Progress().Phase != PhaseReady
		mv.Report(PhaseReady, int64(mv.applied.Position), 0)
		if first {
			if err := mv.Save(ctx); err != nil {
				return err
			}
		}
		if err := retry.Sleep(ctx, readyPoll); err != nil {
			return err
		}
	}
	return nil
}
