package archive

import (
	"slices"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Failure is a task that has failed the pending revision. The zero value is none.
type Failure struct {
	Step    string
	CID     idgen.CID // zero for a step on the whole archive
	Message eventlog.Position
}

func failureOf(f *storedpb.Failure) Failure {
	return Failure{Step: f.GetStep(), CID: idgen.CID(f.GetCid()), Message: eventlog.Position(f.GetMessage())}
}

func (f Failure) stored() *storedpb.Failure {
	if f == (Failure{}) {
		return nil
	}
	return &storedpb.Failure{Step: f.Step, Cid: int64(f.CID), Message: int64(f.Message)}
}

// Due returns when the archive or its run next needs a Wake, or zero for never.
func (a Archive) Due() eventlog.Time { return eventlog.Earliest(a.State.Due(), flow.Due(a.Run)) }

// halted reports whether work on the pending revision would be wasted.
func (s State) halted() bool { return s.Trashed() || s.Progress == storedpb.Progress_PROGRESS_REJECTED }

// Queues returns where workers, reviewers and staff should find the archive.
func (a Archive) Queues() []eventlog.Queue {
	inReview := a.Progress == storedpb.Progress_PROGRESS_IN_REVIEW
	switch {
	case a.halted():
		return nil
	case a.Run == nil && inReview:
		return []eventlog.Queue{{Step: flow.Review, Status: flow.InQueue(flow.Waiting), Since: a.RevisedAt, Tasks: 1}}
	default:
		return slices.DeleteFunc(flow.Queues(a.Run), func(q eventlog.Queue) bool { return q.Step == flow.Review && !inReview })
	}
}

// plan returns the start of production for content that is about to become the
// pending revision, or nil under the default flow. An archive in flight keeps its flow.
func (d *Decision) plan(channel string, content *storedpb.Content) *storedpb.StepEvent {
	revision := flow.Revision{Number: d.LastRevision + 1, Content: content, Trace: d.given.Trace, Live: d.LiveContent}
	chosen := d.given.Flows.Choose(channel, content.GetCategoryId())
	if d.Run != nil || d.Pending.Exists() && !d.Imported { // An imported revision began on no flow.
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

// produce applies an event, if there is one, to the run.
func (d *Decision) produce(event *storedpb.StepEvent, message string) {
	if event == nil {
		return
	}
	entry := d.nextEntry()
	// The position makes a version that rises from run to run and from era to era.
	entry.Type, entry.Version = eventlog.TypeStep, eventlog.Version(d.given.Era.Floor()+int64(entry.Position))
	about := d.Run
	if d.Run = flow.Evolve(d.Run, entry, event); d.Run != nil {
		about = d.Run
	}
	event.Mid, event.Revision, event.Flow = int64(d.MID), about.GetRevision(), about.GetFlow().GetName()
	d.Steps = append(d.Steps, Step{Entry: entry, Production: event, Reason: message})
}

// settle draws the consequences of a command: it queues what has become ready,
// and says in the archive's own stream how far the run has come.
func (d *Decision) settle() {
	if d.Run == nil {
		return
	}
	if d.Pending.Exists() {
		d.produce(flow.Advance(d.Run, d.given.Now), "")
		progress, failure := standing(d.Run)
		if d.Progress != storedpb.Progress_PROGRESS_REJECTED && (progress != d.Progress || failure != d.Failure) {
			d.emit(&storedpb.Event_Progressed{Progressed: &storedpb.Progressed{Progress: progress, Failure: failure.stored()}})
		}
	}
	if !d.Pending.Exists() {
		d.produce(flow.End(d.Run), "")
	}
}

func standing(run *storedpb.Run) (storedpb.Progress, Failure) {
	switch failed := flow.FirstFailed(run); {
	case failed != nil:
		return storedpb.Progress_PROGRESS_FAILED, Failure{Step: failed.GetStep(), CID: idgen.CID(failed.GetCid()), Message: eventlog.Position(failed.GetMessage())}
	case flow.Finished(run):
		return storedpb.Progress_PROGRESS_SCHEDULED, Failure{}
	case flow.ReviewOf(run).GetStatus() == flow.Waiting:
		return storedpb.Progress_PROGRESS_IN_REVIEW, Failure{}
	default:
		return storedpb.Progress_PROGRESS_PROCESSING, Failure{}
	}
}
