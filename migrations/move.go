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

// step is a point in a move at which its process may die.
type step string

const (
	claimed  step = "claimed"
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
	// A mover gives up behind the fence well before a waiting write would make it.
	fenceBudget = dbproxy.FenceLimit / 2
	// tidyBudget bounds work on a copy that no longer matters, and may be down.
	tidyBudget = 5 * time.Second
)

var errStartOver = fault.New(fault.Unavailable, "MOVE_OVERTAKEN", "the shard was reopened or restored during the move")

// moveState is what a move saves. It never runs ahead of what the target has committed.
type moveState struct {
	Shard idgen.Shard `json:"shard"`
	To    sqldb.Ref   `json:"to"`

	Taken    bool `json:"taken"`  // the target holds only rows that this move may keep
	Reused   bool `json:"reused"` // it was an old copy, and is whole as of its head
	Copied   bool `json:"copied"`
	Verified bool `json:"verified"`

	// How far the copying has come.
	Through map[dbproxy.Table]dbproxy.Key `json:"through"`
	Rows    int64                         `json:"rows"`
}

// move is one run of a move's job.
type move struct {
	*Mover
	*job.Run[moveState]
	shard *dbproxy.Shard
	to    sqldb.URL
	claim control.Claim

	source *dbproxy.Copy
	target dbproxy.Filling
	at     dbproxy.Point // that the target has reached
	home   dbproxy.Head  // the source's, when the run began
	total  int64         // rows, roughly
}

func (m *Mover) runMove(ctx context.Context, run *job.Run[moveState]) error {
	to, err := m.control.Resolve(run.State.To)
	if err != nil {
		return err
	}
	mv := &move{Mover: m, Run: run, shard: m.store.Shards()[run.State.Shard], to: to}
	if !run.Steering().Cancel {
		// A cancel must work even while a database is down, so any failure leads to it.
		if err := mv.attempt(ctx); err == nil || ctx.Err() != nil || !run.Steering().Cancel {
			return err
		}
	}
	return mv.cancel(ctx)
}

// makeClaim shuts out every earlier run. One that is itself out of date stops here.
func (mv *move) makeClaim(ctx context.Context) (arrived bool, err error) {
	if mv.claim, err = mv.control.Claim(ctx, mv.State.Shard); err != nil {
		return false, err
	}
	return mv.claim.From.URL.String() == mv.to.String(), mv.Held(ctx)
}

func (mv *move) attempt(ctx context.Context) (err error) {
	if mv.home, err = mv.shard.Settle(ctx); err != nil {
		return err
	}
	switch arrived, err := mv.makeClaim(ctx); {
	case err != nil:
		return err
	case arrived:
		return mv.finish(ctx)
	case mv.claim.From.Generation != mv.home.Generation:
		return errStartOver
	}
	mv.reached(claimed)

	if mv.source, err = dbproxy.OpenCopy(ctx, mv.claim.From.URL, mv.State.Shard); err != nil {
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
		mv.take, mv.copy, mv.standBy, mv.awaitFollowers, mv.verify, mv.awaitFollowers, mv.closeIn, mv.cutOver, mv.finish,
	} {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (mv *move) openTarget(ctx context.Context) error {
	found, err := mv.survey(ctx, mv.to, mv.State.Shard)
	if err != nil {
		return err
	}
	reuse, err := reusable(mv.to, found, mv.home)
	if err != nil {
		return err
	}
	if reuse || found.Store == "" || found.Era != mv.home.Era {
		mv.State = moveState{Shard: mv.State.Shard, To: mv.State.To, Taken: reuse, Reused: reuse, Copied: reuse}
	}
	if err := errors.Join(mv.Save(ctx), mv.control.AddSpare(ctx, mv.State.Shard, mv.to)); err != nil {
		return err
	}
	mv.target.Generation = mv.claim.Generation
	mv.target.Copy, err = dbproxy.CreateCopy(ctx, mv.to, mv.State.Shard)
	return err
}

// seize makes a copy the standby of a claim, unless it is the shard's home or has a later one.
func seize(h *dbproxy.Head, store control.StoreID, claim control.Claim) error {
	if h.Store != "" && (h.Store != store || h.Generation > claim.Generation || h.Generation == claim.From.Generation) {
		return dbproxy.ErrCopyTaken
	}
	h.Store, h.Generation, h.Fence = store, claim.Generation, dbproxy.Standby
	return nil
}

// take makes the target this run's standby, and empties it of an abandoned move's rows.
func (mv *move) take(ctx context.Context) error {
	head, err := mv.target.Copy.SetHead(ctx, func(h *dbproxy.Head) error {
		h.Era = mv.home.Era
		return seize(h, mv.control.ID(), mv.claim)
	})
	if err != nil {
		return err
	}
	mv.at = head.Point()
	mv.reached(taken)
	if mv.State.Taken {
		return nil
	}
	mv.at, mv.State.Taken = mv.home.Point(), true
	if err := mv.probe(ctx); err != nil {
		return err
	}
	if err := mv.target.Clear(ctx); err != nil {
		return err
	}
	if err := mv.target.Apply(ctx, mv.at); err != nil {
		return err
	}
	return mv.Save(ctx)
}

func (mv *move) probe(ctx context.Context) error {
	return mv.leases.Ask(ctx, control.Probe{Shard: mv.State.Shard, Place: mv.State.To, Generation: mv.claim.Generation})
}

// standBy keeps a verified target caught up until the operator asks for the cut-over.
func (mv *move) standBy(ctx context.Context) error {
	if mv.Steering().Has(cutover) {
		return nil
	}
	if !mv.State.Verified {
		if err := mv.verify(ctx); err != nil {
			return err
		}
	}
	for mv.State.Verified = true; !mv.Steering().Has(cutover); {
		if _, err := mv.catchUp(ctx, nil); err != nil {
			return err
		}
		first := mv.Progress().Phase != PhaseReady
		if mv.Report(PhaseReady, int64(mv.at.Position), 0); first {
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
