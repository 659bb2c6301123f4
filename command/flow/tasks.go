package flow

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/events"
)

// Doubling stops at this back-off.
const longestBackoff = time.Hour

// change returns the event by which edit changes the tasks, or nil if there are none.
func change(what events.StepChange, edit func(*events.Task), tasks ...*events.Task) *events.StepEvent {
	if len(tasks) == 0 || tasks[0] == nil {
		return nil
	}
	event := &events.StepEvent{Change: what}
	for _, task := range tasks {
		task = proto.CloneOf(task)
		edit(task)
		event.Tasks = append(event.Tasks, task)
	}
	return event
}

func become(status events.TaskStatus) func(*events.Task) {
	return func(t *events.Task) { t.Status, t.Due, t.Lease, t.Message = status, 0, 0, 0 }
}

// Advance queues the tasks that no longer wait for earlier steps or a back-off.
// It returns nil if there are none.
func Advance(run *events.Run, now events.Time) *events.StepEvent {
	var (
		unfinished marks
		ready      []*events.Task
	)
	for _, task := range run.GetTasks() {
		if task.GetStatus() == BackingOff && task.GetDue() <= int64(now) ||
			task.GetStatus() == Blocked && !unfinished.before(run.GetFlow(), StepOf(run, task.GetStep()), task.GetCid()) {
			ready = append(ready, task)
		}
		if !Done(task.GetStatus()) {
			unfinished.add(keyOf(task))
		}
	}
	return change(events.StepChange_STEP_CHANGE_QUEUED, func(t *events.Task) {
		if t.GetStatus() == Blocked { // Another attempt keeps its place in the line.
			t.QueuedAt = int64(now)
		}
		become(Waiting)(t)
	}, ready...)
}

// Claim starts an attempt at one of a step's waiting tasks. It returns nil if there is none.
func Claim(run *events.Run, step string, now events.Time) *events.StepEvent {
	task := find(run, func(t *events.Task) bool { return t.GetStep() == step && t.GetStatus() == Waiting })
	if task == nil {
		return nil
	}
	return change(events.StepChange_STEP_CHANGE_CLAIMED, func(t *events.Task) {
		t.Status, t.Attempts, t.StartedAt = Running, t.GetAttempts()+1, int64(now)
		t.Due = int64(now) + StepOf(run, step).GetLease()
	}, task)
}

// Deadline returns when a running task's attempt times out, however often it is extended.
func Deadline(run *events.Run, task *events.Task) events.Time {
	return events.Time(task.GetStartedAt() + StepOf(run, task.GetStep()).GetTimeout())
}

// Extend renews a running task's lease. It returns nil if that would gain nothing.
func Extend(run *events.Run, task *events.Task, now events.Time) *events.StepEvent {
	due := min(int64(now)+StepOf(run, task.GetStep()).GetLease(), int64(Deadline(run, task)))
	if due <= task.GetDue() {
		return nil
	}
	return change(events.StepChange_STEP_CHANGE_EXTENDED, func(t *events.Task) { t.Due = due }, task)
}

// Pass ends a task well.
func Pass(task *events.Task) *events.StepEvent {
	return change(events.StepChange_STEP_CHANGE_PASSED, become(Passed), task)
}

// Reject ends a review with a refusal.
func Reject(review *events.Task) *events.StepEvent {
	return change(events.StepChange_STEP_CHANGE_REJECTED, become(Rejected), review)
}

// Fail ends an attempt. Unless the failure is permanent or the retries are used
// up, another follows after a back-off that doubles each time.
func Fail(run *events.Run, task *events.Task, permanent bool, now events.Time) *events.StepEvent {
	step := StepOf(run, task.GetStep())
	return change(events.StepChange_STEP_CHANGE_FAILED, func(t *events.Task) {
		switch {
		case !permanent && t.GetAttempts() <= step.GetRetries():
			become(BackingOff)(t)
			doubled := step.GetBackoff() << min(t.GetAttempts()-1, 22)
			t.Due = int64(now) + max(min(doubled, longestBackoff.Microseconds()), step.GetBackoff())
		case step.GetSkippable():
			become(Skipped)(t)
		default:
			become(Failed)(t)
		}
	}, task)
}

// Expire fails the attempts whose leases have run out, each by an event of its own.
func Expire(run *events.Run, now events.Time) (expired []*events.StepEvent) {
	for _, task := range run.GetTasks() {
		if task.GetStatus() == Running && task.GetDue() <= int64(now) {
			event := Fail(run, task, false, now)
			event.Change, expired = events.StepChange_STEP_CHANGE_TIMED_OUT, append(expired, event)
		}
	}
	return expired
}

// Retry queues tasks at once, with all their attempts before them.
func Retry(tasks []*events.Task, now events.Time) *events.StepEvent {
	return change(events.StepChange_STEP_CHANGE_RETRIED, func(t *events.Task) {
		become(Waiting)(t)
		t.Attempts, t.QueuedAt = 0, int64(now)
	}, tasks...)
}

// Skip lets the archive go on without tasks.
func Skip(tasks []*events.Task) *events.StepEvent {
	return change(events.StepChange_STEP_CHANGE_SKIPPED, become(Skipped), tasks...)
}

// End drops a run, with whatever is left of it. It returns nil if there is none.
func End(run *events.Run) *events.StepEvent {
	if run == nil {
		return nil
	}
	return &events.StepEvent{Change: events.StepChange_STEP_CHANGE_ENDED}
}
