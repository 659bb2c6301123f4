package legacy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

const (
	idlePoll = 100 * time.Millisecond
	// saveEvery bounds the work that a restart repeats, and how late the reported lag is.
	saveEvery = 300 * time.Millisecond
)

// run is one instance's turn at the job.
type run struct {
	*job.Run[State]
	sides
	adopter *Adopter
	binlog  *binlog // nil until it is needed
	saved   time.Time
}

func (a *Adopter) run(ctx context.Context, jobRun *job.Run[State]) (err error) {
	r := &run{Run: jobRun, adopter: a, sides: sides{store: a.store}}
	if r.State.Phase.ended() {
		return r.enter(ctx, r.State.Phase)
	}
	if r.Steering().Cancel && !r.State.Phase.changing() {
		return job.ErrCancelled
	}
	bind := mapping.Bind
	if r.State.Phase.inward() {
		bind = mapping.BindAccess // reviewSchema binds the rest, if it fits.
	}
	if r.source, err = a.openSource(ctx, r.State, bind); err != nil {
		if r.Steering().Cancel {
			return job.ErrCancelled
		}
		return err
	}
	defer r.source.Close()
	defer r.closeBinlog()
	if r.State.Phase.inward() {
		if err := r.reviewSchema(ctx); err != nil {
			return err
		}
	}

	switch r.State.Phase {
	case CuttingOver:
		err = r.cutOver(ctx)
	case Opening:
		err = r.open(ctx)
	case RollingBack:
		err = r.rollBack(ctx)
	default:
		err = r.enter(ctx, r.State.Phase)
	}
	if err == nil && r.State.Phase == Backfilling && r.State.Sweep.After == firstAID {
		err = r.source.awaitCommits(ctx, r.State.Binlog)
	}
	for err == nil && !r.State.Phase.ended() {
		err = r.step(ctx)
	}
	// A job that failed during a change of master would leave neither side taking writes. As Unavailable, it is retried.
	if f := fault.From(err); err != nil && r.State.Phase.changing() && f.Code != fault.Unavailable {
		return fault.New(fault.Unavailable, "HANDOVER_STUCK", "the change of master cannot go on").Because(err)
	}
	if overtakenByDDL(err) { // The next run reads the schema again.
		return fault.New(fault.Unavailable, "SCHEMA_CHANGED", "a mapped table has just been altered").Because(err)
	}
	return err
}

func (r *run) closeBinlog() {
	if r.binlog != nil {
		r.binlog.close()
		r.binlog = nil
	}
}

func (r *run) save(ctx context.Context) error {
	r.saved, r.Problem = time.Now(), r.State.HeldUp
	for sweep := r.State.Sweep; sweep != nil; sweep = sweep.Next {
		r.Problem = cmp.Or(r.Problem, sweep.Problem)
	}
	return r.Save(ctx)
}

// step catches up with the master, and then does a little of whatever else is due.
func (r *run) step(ctx context.Context) error {
	if err := r.catchUp(ctx, nil); err != nil {
		return err
	}
	r.sweepAfterLoss()
	if time.Since(r.saved) > saveEvery {
		if err := errors.Join(r.save(ctx), r.carryDue(ctx), r.keepGuard(ctx)); err != nil {
			return err
		}
	}
	if r.State.Sweep != nil {
		return r.sweep(ctx)
	}
	if r.State.Request != "" && !r.State.Answered {
		return r.completeRequest(ctx)
	}
	if requests := r.Steering().Signals; len(requests) > 0 && requests[0] != r.State.Request {
		return r.beginRequest(ctx, requests[0])
	}
	r.Report(string(r.State.Phase), 0, 0)
	if err := retry.Sleep(ctx, idlePoll); err != nil {
		return err
	}
	return r.Pace(ctx, 0)
}

// sweep carries the next chunk of archives. The first sweep is the backfill, and later ones repair.
func (r *run) sweep(ctx context.Context) error {
	sweep, limit := r.State.Sweep, chunkSize
	if rate := r.Steering().Rate; rate > 0 { // Small chunks keep the waits between rounds short.
		limit = int(min(rate/4+1, chunkSize))
	}
	pairs, last, err := r.after(ctx, sweep.After, limit)
	if err != nil {
		return err
	}
	if err := r.carryPairs(ctx, pairs, scope{after: sweep.After, last: last}); err != nil {
		return err
	}
	sweep.After, sweep.Done = last, sweep.Done+int64(len(pairs))
	activity := "comparing"
	if r.State.Phase == Backfilling {
		activity = string(Backfilling)
	}
	r.Report(activity, sweep.Done, max(sweep.Done, r.source.Tables()[0].Rows))
	if last != lastAID {
		return r.Pace(ctx, len(pairs))
	}
	r.State.Sweep = sweep.Next
	if r.State.Phase == Backfilling {
		r.State.Phase = Following
	}
	return errors.Join(r.catchUp(ctx, nil), r.save(ctx))
}

// requestSweep has every archive compared from now on. A sweep that is under way
// ends first, since frequent requests would otherwise keep it from the last archives.
func (r *run) requestSweep(problem string) {
	slot := &r.State.Sweep
	if *slot != nil && (*slot).After != firstAID {
		slot = &(*slot).Next
	}
	if *slot == nil {
		*slot = newSweep()
	}
	(*slot).Problem = cmp.Or(problem, (*slot).Problem)
}

// sweepAfterLoss starts a sweep when a shard has lost history, so that legacy gives it back what a restore or a failover took.
func (r *run) sweepAfterLoss() {
	for _, shard := range r.store.Shards() {
		if era := shard.Era(); era > r.State.Era && r.State.Phase.inward() {
			r.State.Era, r.State.Sweep = era, newSweep()
		}
	}
}

// carryDue compares the archives whose timers are due. Our timers do not fire while legacy is the master,
// and a scheduled row there opens when its time comes, without any change that the binlog would show.
func (r *run) carryDue(ctx context.Context) error {
	if r.State.Phase != Following {
		return nil
	}
	due, err := dbproxy.Gather(r.store, func(shard *dbproxy.Shard) ([]idgen.AID, error) {
		return command.Archives(shard).Due(ctx, chunkSize/len(r.store.Shards()))
	})
	if err != nil {
		return err
	}
	return r.carry(ctx, due)
}

// keepGuard stops the old writers again when a table has lost its triggers, as happens when
// an online schema change swaps in a new table. A sweep undoes what they wrote meanwhile.
func (r *run) keepGuard(ctx context.Context) error {
	if r.State.Phase != WritingBack {
		return nil
	}
	if missing, err := r.source.missingTriggers(ctx); err != nil || len(missing) == 0 {
		return err
	}
	r.adopter.log.Warn("a legacy table has lost the triggers that stop the old writers; they are put back")
	r.State.Sweep = newSweep()
	if err := errors.Join(r.save(ctx), r.source.bind(ctx, mapping.Bind)); err != nil {
		return err
	}
	err := r.source.installGuard(ctx, r.State.Term)
	if errors.Is(err, errLongTransaction) {
		return nil // The next look tries again, and write-back goes on meanwhile.
	}
	return err
}
