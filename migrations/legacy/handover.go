package legacy

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// enter begins a phase in a new term. It saves the term first, which only the job's present runner
// can do. It always stops one side's writes before it opens the other's.
func (r *run) enter(ctx context.Context, phase Phase) error {
	r.State.Phase, r.State.Term = phase, r.State.Term+1
	r.Report(string(phase), 0, 0)
	if err := r.save(ctx); err != nil {
		return err
	}
	term := r.State.Term
	switch phase {
	case Backfilling, Following, RollingBack:
		if err := r.setMaster(ctx, command.LegacyMaster); err != nil {
			return err
		}
		if err := r.planIDs(ctx, (*control.IDPlan).Suspend); err != nil {
			return err
		}
		return r.source.setGuard(ctx, guard{closed: phase == RollingBack, term: term})
	case CuttingOver:
		if err := r.setMaster(ctx, command.LegacyMaster); err != nil {
			return err
		}
		return r.source.setGuard(ctx, guard{closed: true, term: term})
	case Opening:
		if err := r.source.setGuard(ctx, guard{closed: true, term: term}); err != nil {
			return err
		}
		if err := r.takeOverIDs(ctx); err != nil {
			return err
		}
		return r.setMaster(ctx, command.WeAreMaster)
	case WritingBack:
		return r.source.setGuard(ctx, guard{closed: true, term: term})
	default:
		if err := r.planIDs(ctx, func(*control.IDPlan) {}); err != nil {
			return err
		}
		return r.setMaster(ctx, command.Unshared)
	}
}

func (r *run) setMaster(ctx context.Context, master dbproxy.AdmissionMode) error {
	return r.store.OnEach(func(shard *dbproxy.Shard) error {
		return shard.SetAdmission(ctx, dbproxy.Admission{Term: r.State.Term, Mode: master})
	})
}

// beginRequest starts on an operator's request. A change of master begins with a sweep, while the
// old master still takes writes, so that the pause in writing need only cover the last changes.
func (r *run) beginRequest(ctx context.Context, request job.Signal) error {
	r.State.Request, r.State.Answered, r.State.Refusal = request, false, ""
	var err error
	switch action, inward := actionOf(request), r.State.Phase.inward(); {
	case action == Finish && inward:
		return r.answer(ctx, refusal("NOT_CUT_OVER", "legacy is still the master; cut over first"))
	case (action == CutOver) != inward:
		return r.answer(ctx, nil) // The side that was asked for is the master already.
	case action == CutOver:
		err = r.prepareCutOver(ctx)
	}
	if err != nil {
		return r.answer(ctx, err)
	}
	r.State.Sweep = newSweep()
	return r.save(ctx)
}

// answer ends the request, as refused if there is a cause. If the cause is an outage, it returns that, and the request is tried again.
func (r *run) answer(ctx context.Context, cause error) error {
	if cause != nil && fault.From(cause).Code == fault.Unavailable {
		return cause
	}
	r.State.Answered = true
	if cause != nil {
		r.State.Refusal = cause.Error()
	}
	return r.save(ctx)
}

func (r *run) prepareCutOver(ctx context.Context) error {
	if r.State.HeldUp != "" {
		return r.errHeldUp()
	}
	if err := r.checkRollout(ctx); err != nil {
		return err
	}
	// This closes the idle sessions. They keep the privileges that they began with, and the operator may just have granted more.
	r.source.SetMaxIdleConns(0)
	r.source.SetMaxIdleConns(2)
	return r.source.installGuard(ctx, r.State.Term)
}

func (r *run) errHeldUp() error { return refusal("ADOPTION_HELD_UP", "%s", r.State.HeldUp) }

// confirmCutOver repeats the preparation if the schema has changed during the cut-over's sweep, since a table that was swapped in has no triggers.
func (r *run) confirmCutOver(ctx context.Context) error {
	missing, err := r.source.missingTriggers(ctx)
	if err != nil || len(missing) == 0 && r.State.HeldUp == "" {
		return err
	}
	return r.prepareCutOver(ctx)
}

// checkSettled refuses a cut-over if, since its sweep, anything has happened that the drain cannot make up for.
func (r *run) checkSettled() error {
	r.sweepAfterLoss()
	switch {
	case r.State.HeldUp != "":
		return r.errHeldUp()
	case r.State.Sweep != nil:
		return refusal("SIDES_DIFFER", "a mapped table was altered, or a shard lost history, during the cut-over; try again")
	}
	return nil
}

// prepareRollBack does beforehand what would make the pause longer, or end it in a refusal.
func (r *run) prepareRollBack(ctx context.Context) error {
	if err := r.source.bind(ctx, mapping.Bind); err != nil { // While we are the master, nothing follows the binlog for schema changes.
		return err
	}
	if _, err := r.source.check(ctx); err != nil {
		return err
	}
	return r.mergeCounts(ctx)
}

// mergeCounts puts the interactions taken so far where write-back finds them, before legacy's counts win again.
func (r *run) mergeCounts(ctx context.Context) error {
	if !r.source.HasCounts() {
		return nil
	}
	return r.store.OnEach(func(shard *dbproxy.Shard) error { return counts.Flush(ctx, shard) })
}

// completeRequest does what was requested, once its sweep is done.
func (r *run) completeRequest(ctx context.Context) error {
	if (actionOf(r.State.Request) == CutOver) != r.State.Phase.inward() {
		return r.answer(ctx, nil) // An earlier run got this far.
	}
	if err := r.checkProblems(ctx); err != nil {
		return r.answer(ctx, err)
	}
	switch actionOf(r.State.Request) {
	case CutOver:
		if err := r.confirmCutOver(ctx); err != nil {
			return r.answer(ctx, err)
		}
		r.State.PausedAt = time.Now()
		return r.cutOver(ctx)
	case RollBack:
		if err := r.prepareRollBack(ctx); err != nil {
			return r.answer(ctx, err)
		}
		r.State.PausedAt = time.Now()
		return r.rollBack(ctx)
	default:
		r.State.Answered = true
		return r.enter(ctx, Finished)
	}
}

func (r *run) checkProblems(ctx context.Context) error {
	open, _, err := r.adopter.countProblems(ctx)
	if err == nil && open > 0 {
		return refusal("PROBLEMS_OPEN", "%d archives cannot be carried to the other side; `gaojian legacy problems` lists them, to be mended or waived", open)
	}
	return err
}

// drain carries the last changes of a master that has stopped, and proves that they arrived.
func (r *run) drain(ctx context.Context) error {
	err := r.catchUp(ctx, func(aids []idgen.AID) error {
		pairs, err := r.among(ctx, aids)
		if err != nil || len(pairs) == 0 {
			return err
		}
		listed, err := r.adopter.problemsIn(ctx, scope{aids: aids})
		for _, p := range pairs {
			if differences := r.differences(p); err == nil && len(differences) > 0 && listed[p.AID].Cause == "" {
				return refusal("SIDES_DIFFER", "archive %d differs in %s after it was carried", p.AID, join(differences))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.checkProblems(ctx)
}

// cutOver stops legacy's writers, carries their last changes and opens our writes. If that is refused, legacy's open again.
func (r *run) cutOver(ctx context.Context) error {
	err := r.enter(ctx, CuttingOver)
	if hasNumber(err, erLockTimeout) {
		err = errLongTransaction
	}
	if err == nil {
		err = r.drain(ctx)
	}
	if err == nil {
		r.State.Marks, err = r.adopter.heads(ctx)
	}
	if err == nil {
		err = r.checkSettled()
	}
	if err == nil {
		r.closeBinlog()
		return r.open(ctx)
	}
	if err := r.refuse(err); err != nil {
		return err
	}
	return r.enter(ctx, Following)
}

// refuse records why a change of master is being undone, unless the cause is an outage, which it returns.
func (r *run) refuse(cause error) error {
	if fault.From(cause).Code == fault.Unavailable || errors.Is(cause, context.Canceled) {
		return cause
	}
	r.State.Answered, r.State.Refusal = true, cause.Error()
	return nil
}

// open opens our writes, and begins to write back.
func (r *run) open(ctx context.Context) error {
	if err := r.enter(ctx, Opening); err != nil {
		return err
	}
	r.State.Phase = WritingBack
	return r.handedOver(ctx)
}

// rollBack stops our writes, carries our last changes and opens legacy's writes. If that is refused, ours open again.
func (r *run) rollBack(ctx context.Context) error {
	err := r.enter(ctx, RollingBack)
	if err == nil {
		err = r.mergeCounts(ctx)
	}
	if err == nil {
		err = r.drain(ctx)
	}
	if err == nil {
		err = r.handBackIDs(ctx)
	}
	if err == nil { // Following the binlog from here on skips the rows that were written back.
		r.State.Binlog, err = r.source.position(ctx)
	}
	if err != nil {
		if err := r.refuse(err); err != nil {
			return err
		}
		return r.open(ctx)
	}
	if err := r.enter(ctx, Following); err != nil {
		return err
	}
	if err := r.handedOver(ctx); err != nil {
		return err
	}
	return r.reviewSchema(ctx)
}

// handedOver records how long neither side took writes, and answers the request.
func (r *run) handedOver(ctx context.Context) error {
	if !r.State.PausedAt.IsZero() {
		r.State.Pause, r.State.PausedAt = time.Since(r.State.PausedAt), time.Time{}
	}
	r.adopter.log.Info("the adoption has a master", "phase", r.State.Phase, "pause", r.State.Pause)
	return r.answer(ctx, nil)
}
