package archive

import (
	"slices"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Due returns when the archive or its run next needs a Wake, or zero for never.
func (a Archive) Due() eventlog.Time { return eventlog.Earliest(a.State.Due(), flow.Due(a.Run)) }

// halted reports whether work on the pending revision would be wasted.
func (s State) halted() bool {
	return s.Trashed() || s.Progress() == storedpb.Progress_PROGRESS_REJECTED
}

// Queues returns where workers, reviewers and staff should find the archive.
func (a Archive) Queues() []eventlog.Queue {
	inReview := a.Progress() == storedpb.Progress_PROGRESS_IN_REVIEW
	switch {
	case a.halted():
		return nil
	case a.Run == nil && inReview:
		return []eventlog.Queue{{Step: flow.Review, Status: flow.InQueue(flow.Waiting), Since: eventlog.Time(a.facts.GetRevisedAt()), Tasks: 1}}
	default:
		return slices.DeleteFunc(flow.Queues(a.Run), func(q eventlog.Queue) bool { return q.Step == flow.Review && !inReview })
	}
}

// plan returns the start of production for content that is about to become the
// pending revision, or nil under the default flow. An archive in flight keeps its flow.
func (d *Decision) plan(channel string, content *storedpb.Content) *storedpb.StepEvent {
	revision := flow.Revision{Number: d.facts.GetLastRevision() + 1, Content: content, Trace: d.given.Trace, Live: d.LiveContent}
	if d.IsDraft() {
		revision.Number = d.Pending().Number
	}
	chosen := d.given.Flows.Choose(channel, content.GetCategoryId())
	// With no run, a pending revision is on the default flow. But an imported one began on none, and a scheduled one may have left another.
	onDefaultFlow := d.Pending().Exists() && !d.IsDraft() && !d.facts.GetImported() && d.Progress() != storedpb.Progress_PROGRESS_SCHEDULED
	if d.Run != nil || onDefaultFlow {
		chosen, revision.Replaced, revision.Run = d.Run.GetFlow(), d.Content, d.Run
	}
	if chosen == nil {
		return nil
	}
	return flow.Plan(chosen, revision, d.given.Now)
}

// reviewWaits reports whether a plan has other steps before its review.
func reviewWaits(plan *storedpb.StepEvent) bool {
	return flow.ReviewOf(plan.GetPlan()).GetStatus() == flow.Blocked
}

// emitStep applies an event, if there is one, to the run.
func (d *Decision) emitStep(event *storedpb.StepEvent, message string) {
	if event == nil {
		return
	}
	entry := d.nextEntry()
	// The position makes a version that rises from run to run and from era to era.
	entry.Type, entry.Version = eventlog.TypeStep, eventlog.Version(d.given.Era.Floor()+int64(entry.Position))
	about := d.Run
	d.Run = flow.Evolve(d.Run, entry, event)
	if d.Run != nil {
		about = d.Run
	}
	event.Mid, event.Revision, event.Flow = int64(d.MID()), about.GetRevision(), about.GetFlow().GetName()
	d.Steps = append(d.Steps, Step{Entry: entry, Production: event, Reason: message})
}

// settle draws the consequences of a command: it queues what has become ready,
// and says in the archive's own stream how far the run has come.
func (d *Decision) settle() {
	if d.Run == nil {
		return
	}
	if d.Pending().Exists() {
		d.emitStep(flow.Advance(d.Run, d.given.Now), "")
		progress, failure := progressOf(d.Run)
		if d.Progress() != storedpb.Progress_PROGRESS_REJECTED && (progress != d.Progress() || !sameFailure(failure, d.facts.GetFailure())) {
			d.emit(&storedpb.Event_Progressed{Progressed: &storedpb.Progressed{Progress: progress, Failure: failure}})
		}
	}
	if !d.Pending().Exists() {
		d.emitStep(flow.End(d.Run), "")
	}
}

// progressOf returns how far a run has come, and the task that has failed it, if any.
func progressOf(run *storedpb.Run) (storedpb.Progress, *storedpb.Failure) {
	switch failed := flow.FirstFailed(run); {
	case failed != nil:
		return storedpb.Progress_PROGRESS_FAILED, &storedpb.Failure{Step: failed.GetStep(), Cid: failed.GetCid(), Message: failed.GetMessage()}
	case flow.Finished(run):
		return storedpb.Progress_PROGRESS_SCHEDULED, nil
	case flow.ReviewOf(run).GetStatus() == flow.Waiting:
		return storedpb.Progress_PROGRESS_IN_REVIEW, nil
	default:
		return storedpb.Progress_PROGRESS_PROCESSING, nil
	}
}

// sameFailure reports whether two failures are of one attempt at one task. Either may be nil.
func sameFailure(a, b *storedpb.Failure) bool {
	return a.GetStep() == b.GetStep() && a.GetCid() == b.GetCid() && a.GetMessage() == b.GetMessage()
}
