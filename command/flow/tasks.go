package flow

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Doubling stops at this back-off.
const longestBackoff = time.Hour

// change returns the event by which edit changes the tasks, or nil if there are none.
func change(what storedpb.StepChange, edit func(*storedpb.Task), tasks ...*storedpb.Task) *storedpb.StepEvent {
	if len(tasks) == 0 || tasks[0] == nil {
		return nil
	}
	event := &storedpb.StepEvent{Change: what}
	for _, task := range tasks {
		task = proto.CloneOf(task)
		edit(task)
		event.Tasks = append(event.Tasks, task)
	}
	return event
}

func become(status storedpb.TaskStatus) func(*storedpb.Task) {
	return func(t *storedpb.Task) { t.Status, t.Due, t.Lease, t.Message = status, 0, 0, 0 }
}

// Advance queues the tasks that no longer wait for earlier steps or a back-off.
// It returns nil if there are none.
func Advance(run *storedpb.Run, now eventlog.Time) *storedpb.StepEvent {
	var (
		unfinished taskSet
		ready      []*storedpb.Task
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
	return change(storedpb.StepChange_STEP_CHANGE_QUEUED, func(t *storedpb.Task) {
		if t.GetStatus() == Blocked { // A task that is tried again keeps its place in the queue.
			t.QueuedAt = int64(now)
		}
		become(Waiting)(t)
	}, ready...)
}

// Claim starts an attempt at one of a step's waiting tasks. It returns nil if there is none.
func Claim(run *storedpb.Run, step string, now eventlog.Time) *storedpb.StepEvent {
	task := find(run, func(t *storedpb.Task) bool { return t.GetStep() == step && t.GetStatus() == Waiting })
	if task == nil {
		return nil
	}
	return change(storedpb.StepChange_STEP_CHANGE_CLAIMED, func(t *storedpb.Task) {
		t.Status, t.Attempts, t.StartedAt = Running, t.GetAttempts()+1, int64(now)
		t.Due = int64(now) + StepOf(run, step).GetLease()
	}, task)
}

// Deadline returns when a running task's attempt times out, however often it is extended.
func Deadline(run *storedpb.Run, task *storedpb.Task) eventlog.Time {
	return eventlog.Time(task.GetStartedAt() + StepOf(run, task.GetStep()).GetTimeout())
}

// Extend renews a running task's lease. It returns nil if that would gain nothing.
func Extend(run *storedpb.Run, task *storedpb.Task, now eventlog.Time) *storedpb.StepEvent {
	due := min(int64(now)+StepOf(run, task.GetStep()).GetLease(), int64(Deadline(run, task)))
	if due <= task.GetDue() {
		return nil
	}
	return change(storedpb.StepChange_STEP_CHANGE_EXTENDED, func(t *storedpb.Task) { t.Due = due }, task)
}

// Pass ends a task well.
func Pass(task *storedpb.Task) *storedpb.StepEvent {
	return change(storedpb.StepChange_STEP_CHANGE_PASSED, become(Passed), task)
}

// Reject ends a review with a refusal.
func Reject(review *storedpb.Task) *storedpb.StepEvent {
	return change(storedpb.StepChange_STEP_CHANGE_REJECTED, become(Rejected), review)
}

// Fail ends an attempt. Unless the failure is permanent or the retries are used
// up, another follows after a back-off that doubles each time.
func Fail(run *storedpb.Run, task *storedpb.Task, permanent bool, now eventlog.Time) *storedpb.StepEvent {
	step := StepOf(run, task.GetStep())
	return change(storedpb.StepChange_STEP_CHANGE_FAILED, func(t *storedpb.Task) {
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
func Expire(run *storedpb.Run, now eventlog.Time) (expired []*storedpb.StepEvent) {
	for _, task := range run.GetTasks() {
		if task.GetStatus() == Running && task.GetDue() <= int64(now) {
			event := Fail(run, task, false, now)
			event.Change, expired = storedpb.StepChange_STEP_CHANGE_TIMED_OUT, append(expired, event)
		}
	}
	return expired
}

// Retry queues tasks at once, with all their attempts before them.
func Retry(tasks []*storedpb.Task, now eventlog.Time) *storedpb.StepEvent {
	return change(storedpb.StepChange_STEP_CHANGE_RETRIED, func(t *storedpb.Task) {
		become(Waiting)(t)
		t.Attempts, t.QueuedAt = 0, int64(now)
	}, tasks...)
}

// Skip lets the archive go on without tasks.
func Skip(tasks []*storedpb.Task) *storedpb.StepEvent {
	return change(storedpb.StepChange_STEP_CHANGE_SKIPPED, become(Skipped), tasks...)
}

// End drops a run, with whatever is left of it. It returns nil if there is none.
func End(run *storedpb.Run) *storedpb.StepEvent {
	if run == nil {
		return nil
	}
	return &storedpb.StepEvent{Change: storedpb.StepChange_STEP_CHANGE_ENDED}
}
