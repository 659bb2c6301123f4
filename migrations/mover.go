// Package migrations moves shards between databases while they serve.
//
// A shard's active copy is the one that the shard map names, and any other copy of it is a spare. A move is a
// job that any instance can resume. It fills a standby (a copy that takes no calls yet), applies the active copy's
// changes to that, and compares the two. Then comes the cut-over: it fences the active copy, so that writes wait,
// applies the last changes, and switches the shard map. The steps are listed in move.attempt.
//
//   - The switch is one compare-and-swap on the shard map, and so is calling the cut-over off. Neither copy
//     opens until one of the two has succeeded, so a shard is never writable in two places.
//   - Each run of a job makes a new control.Reservation, which both the standby's head and the switch check.
//     So a run that was paused, and has been replaced meanwhile, can store nothing.
//   - The mover may die at any point after the fence. A write that waits there then opens the new
//     copy or, if the map was not switched, calls the cut-over off.
package migrations

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	moveKind      job.Kind = "move"
	dropKind      job.Kind = "drop"
	rebalanceKind job.Kind = "rebalance"

	cutover job.Signal = "cutover"
)

// JobName returns the name of a shard's move or drop. They share it so that only one of them can be active.
func JobName(shard idgen.Shard) job.Name { return job.Name(fmt.Sprint("shard-", shard)) }

// Mover starts and runs the jobs that move a store's shards.
type Mover struct {
	store   *dbproxy.Store
	control *control.Control
	leases  *control.Leases
	board   *job.Board
	log     *slog.Logger

	// reached is told of each step of a move, so that tests can stop it there.
	reached func(step)
}

// NewMover adds its jobs to a board, which must not be running yet.
func NewMover(store *dbproxy.Store, leases *control.Leases, board *job.Board, log *slog.Logger) *Mover {
	m := &Mover{store: store, control: store.Control(), leases: leases, board: board, log: log, reached: func(step) {}}
	job.Handle(board, moveKind, m.runMove)
	job.Handle(board, dropKind, m.runDrop)
	job.Handle(board, rebalanceKind, m.runRebalance)
	return m
}

// Attend counts this instance as live until ctx ends, and tells other instances' moves whether it can reach their targets.
func (m *Mover) Attend(ctx context.Context) error { return m.leases.Attend(ctx, m.answerProbe) }

// answerProbe fails unless this instance can reach a move's target.
func (m *Mover) answerProbe(ctx context.Context, probe control.Probe) error {
	place, err := m.control.Resolve(probe.Place)
	if err != nil {
		return err
	}
	head, err := m.survey(ctx, place, probe.Shard)
	if err == nil && head.Generation < probe.Generation {
		return fmt.Errorf("what it finds at %s is not the new copy", place)
	}
	return err
}

// survey returns the head of the copy at a place. Its Store is empty if there is none.
func (m *Mover) survey(ctx context.Context, place sqldb.URL, shard idgen.Shard) (dbproxy.Head, error) {
	return dbproxy.Survey(ctx, place, shard, m.control.ID())
}

// Options say how to run a move.
type Options struct {
	// Cutover switches as soon as the copy is verified. Otherwise it stays caught up until CutOver.
	Cutover bool
	// DryRun makes the checks and changes nothing.
	DryRun bool
	// Rate is the most rows a second, or zero for no limit.
	Rate int64
}

// Plan is a move that has passed its checks.
type Plan struct {
	Shard    idgen.Shard
	From, To sqldb.URL
	Bytes    int64 // of the source; zero if unknown
	// Reuse means that the target holds an old copy, which needs only the changes made since.
	Reuse bool
}

// Move checks a move and starts its job, which some instance then runs with runMove.
// If that move is under way, it only passes the options on.
func (m *Mover) Move(ctx context.Context, shard idgen.Shard, to sqldb.URL, options Options) (Plan, job.Job, error) {
	if err := m.control.CheckShard(shard); err != nil {
		return Plan{}, job.Job{}, err
	}
	state := moveState{Shard: shard, To: m.control.RefTo(to)}
	j, err := m.board.Find(ctx, JobName(shard))
	if err != nil {
		return Plan{}, j, err
	}
	underWay := j.Status == job.Active
	if other, _ := job.StateOf[moveState](j); underWay && (j.Kind != moveKind || other.To != state.To || j.Steering.Cancel) {
		return Plan{}, j, errBusy(j)
	}
	plan, err := m.check(ctx, shard, to, options.DryRun)
	if err != nil || options.DryRun {
		return plan, job.Job{}, err
	}

	steer := func(wanted *job.Steering) {
		if options.Rate > 0 {
			wanted.Rate = options.Rate
		}
		if options.Cutover {
			wanted.Signals = []job.Signal{cutover}
		}
	}
	if underWay {
		j, err = m.board.Steer(ctx, j.Name, steer)
		return plan, j, err
	}
	var steering job.Steering
	steer(&steering)
	j, err = job.Start(ctx, m.board, moveKind, JobName(shard), state, steering)
	return plan, j, err
}

func errBusy(j job.Job) error {
	return fault.New(fault.Conflict, job.ErrActive.Reason, "a %s is under way; wait for it, or run `gaojian jobs cancel %s`", j.Kind, j.Name)
}

// CutOver tells a shard's move to verify the copy once more and switch to it.
func (m *Mover) CutOver(ctx context.Context, shard idgen.Shard) (job.Job, error) {
	if err := m.control.CheckShard(shard); err != nil {
		return job.Job{}, err
	}
	j, err := m.board.Find(ctx, JobName(shard))
	if err != nil {
		return j, err
	}
	if j.Status != job.Active || j.Kind != moveKind {
		return j, fault.New(fault.Precondition, "NO_MOVE", "shard %d is not being moved", shard)
	}
	return m.board.Steer(ctx, j.Name, func(wanted *job.Steering) { wanted.Signals = []job.Signal{cutover} })
}

// Rollback moves a shard back to the copy that it last left, with the writes made since.
func (m *Mover) Rollback(ctx context.Context, shard idgen.Shard, options Options) (Plan, job.Job, error) {
	if err := m.control.CheckShard(shard); err != nil {
		return Plan{}, job.Job{}, err
	}
	spares, err := m.control.Spares(ctx, shard)
	if err != nil {
		return Plan{}, job.Job{}, err
	}
	if len(spares) == 0 || spares[0].Generation == 0 {
		return Plan{}, job.Job{}, fault.New(fault.Precondition, "NO_OLD_COPY",
			"shard %d has no old copy to go back to: it has not moved, or the copy was dropped; `gaojian jobs cancel` stops a move that has not cut over", shard)
	}
	options.Cutover = true
	return m.Move(ctx, shard, spares[0].URL, options)
}

// check finds what would stop a move before it starts. Unless it is a dry run, it keeps the target's password.
func (m *Mover) check(ctx context.Context, shard idgen.Shard, to sqldb.URL, dryRun bool) (plan Plan, err error) {
	from, err := m.control.Placement(ctx, shard)
	if err != nil {
		return plan, err
	}
	if to, err = m.control.WithPassword(to); err != nil {
		return plan, err
	}
	plan = Plan{Shard: shard, From: from.URL, To: to}
	active, err := m.store.Shards()[shard].Head(ctx)
	if err != nil {
		return plan, unusable("shard", err)
	}
	source, err := dbproxy.OpenCopy(ctx, from.URL, shard)
	if err != nil {
		return plan, unusable("shard", err)
	}
	defer source.Close()
	plan.Bytes, err = source.Bytes(ctx)
	if err := errors.Join(err, source.CheckSchema(ctx)); err != nil {
		return plan, unusable("shard", err)
	}

	found, err := m.survey(ctx, to, shard)
	if err != nil {
		return plan, unusable("target", err)
	}
	if plan.Reuse, err = reusable(to, found, active); err != nil {
		return plan, err
	}
	if !dryRun {
		if err := m.control.RememberPassword(to); err != nil {
			return plan, err
		}
	}
	return plan, m.leases.Ask(ctx, control.Probe{Shard: shard, Place: m.control.RefTo(to)})
}

// unusable puts a database's error into the message, which operators need and other callers never get.
// That is safe because no such error holds a password.
func unusable(what string, err error) error {
	if fault.From(err).Code == fault.Precondition {
		return err
	}
	return fault.New(fault.Precondition, "DATABASE_UNUSABLE", "the %s cannot be used: %v", what, err)
}

// reusable reports whether the copy found at a place is an earlier state of the
// shard's active copy, and refuses one that must not be written over.
func reusable(place sqldb.URL, found, active dbproxy.Head) (bool, error) {
	switch {
	case found.Store == "", found.Fence == dbproxy.Standby:
		return false, nil
	case found.Generation == active.Generation:
		return false, fault.New(fault.Precondition, "ALREADY_THERE", "shard %d is at %s already, or that is a clone of it", active.Shard, place)
	case found.Fence == dbproxy.Unfenced, found.Fence == dbproxy.Fenced && found.Generation > active.Generation,
		found.Era != active.Era, found.Position > active.Position, found.Sequence > active.Sequence:
		return false, fault.New(fault.Precondition, "TARGET_NOT_EMPTY",
			"%s holds a copy of shard %d with another history, as from before a restore; drop it first, or name another database", place, active.Shard)
	}
	return true, nil
}
