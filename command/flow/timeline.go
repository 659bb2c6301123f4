package flow

import (
	"time"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Span is the life of one task.
type Span struct {
	Flow     string // empty for the default flow
	Step     string
	CID      int64
	Revision int32 // that called for it
	Current  bool  // it belongs to the pending revision
	Status   storedpb.TaskStatus
	Trace    eventlog.Trace

	QueuedAt, FinishedAt eventlog.Time
	Wait, Work           time.Duration // back-offs count as waiting
	Attempts             []Attempt
	Message              eventlog.Position // of the entry whose text, if any, explains Status

	since eventlog.Time // when Status began
}

// Attempt is one worker's try at a task, or a reviewer's verdict.
type Attempt struct {
	Actor              eventlog.Actor
	Trace              eventlog.Trace
	StartedAt, EndedAt eventlog.Time
	End                storedpb.StepChange // unspecified while it runs
	Message            eventlog.Position
}

// Timeline folds an archive's entries, in the log's order, into spans. The zero value is empty.
type Timeline struct {
	spans   []*Span
	current map[key]*Span
	planned bool // the pending revision has a run
}

// Spans returns every task that the archive has had, with the waits and the work up to now.
func (t *Timeline) Spans(now eventlog.Time) []*Span {
	for _, span := range t.current {
		span.account(max(now, span.since))
	}
	return t.spans
}

// Take returns the spans that have begun since it was last called, and leaves them out
// of Spans. Later entries still update them. So a caller can keep one page of a long timeline.
func (t *Timeline) Take() []*Span {
	spans := t.spans
	t.spans = nil
	return spans
}

// Progress counts the pending revision's tasks, and those of them that are done.
func (t *Timeline) Progress() (tasks, done int) {
	for _, span := range t.current {
		if Done(span.Status) {
			done++
		}
	}
	return len(t.current), done
}

// Add folds in one entry. It needs the entry that follows too, if there is one: only that tells whether a new revision has a run.
func (t *Timeline) Add(at, next eventlog.Entry) error {
	switch at.Type {
	case eventlog.TypeStep:
		event, err := storedpb.StepEventOf(at)
		if err == nil {
			t.step(at, event)
		}
		return err
	case eventlog.TypeChange:
		event, err := storedpb.EventOf(at)
		if err == nil {
			t.archive(at, event, next)
		}
		return err
	default:
		return nil
	}
}

func (t *Timeline) step(at eventlog.Entry, event *storedpb.StepEvent) {
	if change := event.GetChange(); change == storedpb.StepChange_STEP_CHANGE_PLANNED || change == storedpb.StepChange_STEP_CHANGE_ENDED {
		t.planned = event.GetPlan() != nil
		t.replace(at, event.GetFlow(), event.GetPlan().GetTasks()...)
	}
	for _, task := range event.GetTasks() {
		if span := t.current[keyOf(task)]; span != nil && event.GetChange() != storedpb.StepChange_STEP_CHANGE_EXTENDED {
			span.move(at, event.GetChange(), task.GetStatus())
		}
	}
}

// archive follows the default flow's review, which has no step entries, and
// gives any review the text of its verdict.
func (t *Timeline) archive(at eventlog.Entry, event *storedpb.Event, next eventlog.Entry) {
	after, review := event.GetAfter(), t.current[key{step: Review}]
	if review != nil && (event.GetApproved() != nil || event.GetRejected() != nil) {
		if review.Status == Waiting && event.GetApproved() != nil {
			review.move(at, storedpb.StepChange_STEP_CHANGE_PASSED, Passed)
		} else if review.Status == Waiting {
			review.move(at, storedpb.StepChange_STEP_CHANGE_REJECTED, Rejected)
		}
		review.Message = at.Position
	}
	if t.planned || after.GetPendingText() == int64(at.Position) && isPlan(next) {
		return
	}
	switch inReview := after.GetProgress() == storedpb.Progress_PROGRESS_IN_REVIEW; {
	case inReview && (review == nil || review.Revision != after.GetPendingRevision()):
		t.replace(at, "", &storedpb.Task{Step: Review, Revision: after.GetPendingRevision(), Status: Waiting})
	case after.GetPendingRevision() == 0, !inReview && review != nil && review.Status == Waiting:
		t.replace(at, "")
	}
}

func isPlan(entry eventlog.Entry) bool {
	if entry.Type != eventlog.TypeStep {
		return false
	}
	event, err := storedpb.StepEventOf(entry) // Add reports the error when it comes to this entry.
	return err == nil && event.GetPlan() != nil
}

// replace makes these the pending revision's tasks.
func (t *Timeline) replace(at eventlog.Entry, flow string, tasks ...*storedpb.Task) {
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
		span.move(at, storedpb.StepChange_STEP_CHANGE_PLANNED, task.GetStatus())
		t.current[k], t.spans = span, append(t.spans, span)
	}
	for _, span := range old {
		span.Current = false
		if span.FinishedAt == 0 {
			span.move(at, storedpb.StepChange_STEP_CHANGE_ENDED, Superseded)
		}
	}
}

func (s *Span) account(now eventlog.Time) {
	switch elapsed := now.Std().Sub(s.since.Std()); s.Status {
	case Waiting, BackingOff:
		s.Wait += elapsed
	case Running:
		s.Work += elapsed
	default:
	}
	s.since = now
}

func (s *Span) move(at eventlog.Entry, change storedpb.StepChange, status storedpb.TaskStatus) {
	var message eventlog.Position
	if at.Type == eventlog.TypeStep { // The text of any other type of entry may be content, and not a message.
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
