package archive

import (
	"slices"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

// Failure is a task that has failed the pending revision. The zero value is none.
type Failure struct {
	Step    string
	CID     idgen.CID // zero for a step on the whole archive
	Message events.Position
}

func failureOf(f *events.Failure) Failure {
	return Failure{Step: f.GetStep(), CID: idgen.CID(f.GetCid()), Message: events.Position(f.GetMessage())}
}

func (f Failure) stored() *events.Failure {
	if f == (Failure{}) {
		return nil
	}
	return &events.Failure{Step: f.Step, Cid: int64(f.CID), Message: int64(f.Message)}
}

// Due returns when the archive or its run next needs a Wake, or zero for never.
func (a Archive) Due() events.Time { return events.Earliest(a.State.Due(), flow.Due(a.Run)) }

// halted reports whether work on the pending revision would be wasted.
func (s State) halted() bool { return s.Trashed() || s.Progress == events.Progress_PROGRESS_REJECTED }

// Queues returns where workers, reviewers and staff should find the archive.
func (a Archive) Queues() []flow.Queue {
	inReview := a.Progress == events.Progress_PROGRESS_IN_REVIEW
	switch {
	case a.halted():
		return nil
	case a.Run == nil && inReview:
		return []flow.Queue{{Step: flow.Review, Status: flow.Waiting, Since: a.RevisedAt, Tasks: 1}}
	default:
		return slices.DeleteFunc(flow.Queues(a.Run), func(q flow.Queue) bool { return q.Step == flow.Review && !inReview })
	}
}

// plan returns the start of production for content that is about to become the
// pending revision, or nil under the default flow. An archive in flight keeps its flow.
func (d *Decision) plan(channel string, content *events.Content) *events.StepEvent {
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
func reviewWaits(plan *events.StepEvent) bool {
	return flow.ReviewOf(plan.GetPlan()).GetStatus() == flow.Blocked
}

// produce applies an event, if there is one, to the run.
func (d *Decision) produce(event *events.StepEvent, message string) {
	if event == nil {
		return
	}
	entry := d.nextEntry()
	// The position makes a version that rises from run to run and from era to era.
	entry.Kind, entry.Version = events.KindStep, events.Version(d.given.Era.Floor()+int64(entry.Position))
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
		if d.Progress != events.Progress_PROGRESS_REJECTED && (progress != d.Progress || failure != d.Failure) {
			d.emit(&events.Event_Progressed{Progressed: &events.Progressed{Progress: progress, Failure: failure.stored()}})
		}
	}
	if !d.Pending.Exists() {
		d.produce(flow.End(d.Run), "")
	}
}

func standing(run *events.Run) (events.Progress, Failure) {
	switch failed := flow.FirstFailed(run); {
	case failed != nil:
		return events.Progress_PROGRESS_FAILED, Failure{Step: failed.GetStep(), CID: idgen.CID(failed.GetCid()), Message: events.Position(failed.GetMessage())}
	case flow.Finished(run):
		return events.Progress_PROGRESS_SCHEDULED, Failure{}
	case flow.ReviewOf(run).GetStatus() == flow.Waiting:
		return events.Progress_PROGRESS_IN_REVIEW, Failure{}
	default:
		return events.Progress_PROGRESS_PROCESSING, Failure{}
	}
}
