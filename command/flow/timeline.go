package flow

import (
	"time"

	"github.com/gaojian/gaojian/events"
)

// Span is the life of one task.
type Span struct {
	Flow     string // empty for the default flow
	Step     string
	CID      int64
	Revision int32 // that called for it
	Current  bool  // it belongs to the pending revision
	Status   events.TaskStatus
	Trace    events.Trace

	QueuedAt, FinishedAt events.Time
	Wait, Work           time.Duration // back-offs count as waiting
	Attempts             []Attempt
	Message              events.Position // of the entry whose text, if any, explains Status

	since events.Time // when Status began
}

// Attempt is one worker's try at a task, or a reviewer's verdict.
type Attempt struct {
	Actor              events.Actor
	Trace              events.Trace
	StartedAt, EndedAt events.Time
	End                events.StepChange // unspecified while it runs
	Message            events.Position
}

// Timeline folds an archive's entries, in the log's order, into spans. The zero value is empty.
type Timeline struct {
	spans   []*Span
	current map[key]*Span
	planned bool // the pending revision has a run
}

// Spans returns every task that the archive has had, with the waits and the work up to now.
func (t *Timeline) Spans(now events.Time) []*Span {
	for _, span := range t.current {
		span.account(max(now, span.since))
	}
	return t.spans
}

// Add folds in the next entry. Only the one after it, if any, tells whether a new revision has a run.
func (t *Timeline) Add(at, next events.Entry) error {
	switch at.Kind {
	case events.KindStep:
		event, err := at.StepEvent()
		if err == nil {
			t.step(at, event)
		}
		return err
	case events.KindArchive:
		event, err := at.Event()
		if err == nil {
			t.archive(at, event, next)
		}
		return err
	default:
		return nil
	}
}

func (t *Timeline) step(at events.Entry, event *events.StepEvent) {
	if change := event.GetChange(); change == events.StepChange_STEP_CHANGE_PLANNED || change == events.StepChange_STEP_CHANGE_ENDED {
		t.planned = event.GetPlan() != nil
		t.replace(at, event.GetFlow(), event.GetPlan().GetTasks()...)
	}
	for _, task := range event.GetTasks() {
		if span := t.current[keyOf(task)]; span != nil && event.GetChange() != events.StepChange_STEP_CHANGE_EXTENDED {
			span.move(at, event.GetChange(), task.GetStatus())
		}
	}
}

// archive follows the default flow's review, which has no step entries, and
// gives any review the text of its verdict.
func (t *Timeline) archive(at events.Entry, event *events.Event, next events.Entry) {
	after, review := event.GetAfter(), t.current[key{step: Review}]
	if review != nil && (event.GetApproved() != nil || event.GetRejected() != nil) {
		if review.Status == Waiting && event.GetApproved() != nil {
			review.move(at, events.StepChange_STEP_CHANGE_PASSED, Passed)
		} else if review.Status == Waiting {
			review.move(at, events.StepChange_STEP_CHANGE_REJECTED, Rejected)
		}
		review.Message = at.Position
	}
	if t.planned || after.GetPendingText() == int64(at.Position) && isPlan(next) {
		return
	}
	switch inReview := after.GetProgress() == events.Progress_PROGRESS_IN_REVIEW; {
	case inReview && (review == nil || review.Revision != after.GetPendingRevision()):
		t.replace(at, "", &events.Task{Step: Review, Revision: after.GetPendingRevision(), Status: Waiting})
	case after.GetPendingRevision() == 0, !inReview && review != nil && review.Status == Waiting:
		t.replace(at, "")
	}
}

func isPlan(entry events.Entry) bool {
	if entry.Kind != events.KindStep {
		return false
	}
	event, err := entry.StepEvent() // Its own turn reports an error.
	return err == nil && event.GetPlan() != nil
}

// replace makes these the pending revision's tasks.
func (t *Timeline) replace(at events.Entry, flow string, tasks ...*events.Task) {
	old := t.current
	t.current = make(map[key]*Span, len(tasks))
	for _, task := range tasks {
		k := keyOf(task)
		if span := old[k]; span != nil && span.Revision == task.GetRevision() {
			t.current[k] = span
			delete(old, k)
			continue
		}
		span := &Span{Flow: flow, Step: k.step, CID: k.cid, Revision: task.GetRevision(), Current: true, Trace: at.Trace}
		span.move(at, events.StepChange_STEP_CHANGE_PLANNED, task.GetStatus())
		t.current[k], t.spans = span, append(t.spans, span)
	}
	for _, span := range old {
		if span.Current = false; span.FinishedAt == 0 {
			span.move(at, events.StepChange_STEP_CHANGE_ENDED, Superseded)
		}
	}
}

func (s *Span) account(now events.Time) {
	switch elapsed := now.Std().Sub(s.since.Std()); s.Status {
	case Waiting, BackingOff:
		s.Wait += elapsed
	case Running:
		s.Work += elapsed
	default:
	}
	s.since = now
}

func (s *Span) move(at events.Entry, change events.StepChange, status events.TaskStatus) {
	var message events.Position
	if at.Kind == events.KindStep { // Another kind's text may be content.
		message = at.Position
	}
	s.account(at.Time)
	if status == Running || s.Step == Review && (status == Passed || status == Rejected) {
		s.Attempts = append(s.Attempts, Attempt{Actor: at.Actor, Trace: at.Trace, StartedAt: at.Time})
	}
	if n := len(s.Attempts); n > 0 && s.Attempts[n-1].EndedAt == 0 && status != Running {
		s.Attempts[n-1].EndedAt, s.Attempts[n-1].End, s.Attempts[n-1].Message = at.Time, change, message
	}
	s.Status, s.FinishedAt, s.Message = status, 0, message
	if status == Waiting && s.QueuedAt == 0 {
		s.QueuedAt = at.Time
	}
	if status >= Failed {
		s.FinishedAt = at.Time
	}
}
