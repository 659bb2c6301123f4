// Package flow is production as a graph of steps, in pure functions.
//
// A run is a pending revision's tasks, with its own copy of the flow. The
// functions here read a run and return the event that should happen to it, and
// Evolve alone makes the next run. None changes its arguments, and a nil run
// is one with no tasks.
package flow

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Review is the name of the step that staff do, by giving a verdict.
const Review = "review"

// The statuses of a task.
const (
	Blocked    = storedpb.TaskStatus_TASK_STATUS_BLOCKED
	Waiting    = storedpb.TaskStatus_TASK_STATUS_WAITING
	Running    = storedpb.TaskStatus_TASK_STATUS_RUNNING
	BackingOff = storedpb.TaskStatus_TASK_STATUS_BACKING_OFF
	Failed     = storedpb.TaskStatus_TASK_STATUS_FAILED
	Rejected   = storedpb.TaskStatus_TASK_STATUS_REJECTED
	Passed     = storedpb.TaskStatus_TASK_STATUS_PASSED
	Skipped    = storedpb.TaskStatus_TASK_STATUS_SKIPPED
	Unchanged  = storedpb.TaskStatus_TASK_STATUS_UNCHANGED
	Superseded = storedpb.TaskStatus_TASK_STATUS_SUPERSEDED
)

// Decode reads a stored run. An empty one is nil.
func Decode(stored []byte) (run *storedpb.Run, err error) {
	if len(stored) > 0 {
		run = new(storedpb.Run)
		if err := proto.Unmarshal(stored, run); err != nil {
			return nil, fmt.Errorf("decode the run: %w", err)
		}
	}
	return run, nil
}

// Evolve returns the run after the event that the entry holds.
func Evolve(run *storedpb.Run, at eventlog.Entry, event *storedpb.StepEvent) *storedpb.Run {
	if c := event.GetChange(); c == storedpb.StepChange_STEP_CHANGE_PLANNED || c == storedpb.StepChange_STEP_CHANGE_ENDED {
		return event.GetPlan()
	}
	tasks, changed := slices.Clone(run.GetTasks()), event.GetTasks()
	for i, old := range tasks {
		if len(changed) == 0 || keyOf(changed[0]) != keyOf(old) {
			continue
		}
		task := proto.CloneOf(changed[0])
		switch {
		case event.GetChange() == storedpb.StepChange_STEP_CHANGE_CLAIMED:
			task.Lease = int64(at.Version)
		case task.GetStatus() == Failed:
			task.Message = int64(at.Position)
		}
		tasks[i], changed = task, changed[1:]
	}
	next := storedpb.ShallowClone(run)
	next.Tasks = tasks
	return next
}

type key struct {
	step string
	cid  int64
}

func keyOf(task *storedpb.Task) key { return key{task.GetStep(), task.GetCid()} }

func stepOf(flow *storedpb.Flow, name string) *storedpb.FlowStep {
	for _, step := range flow.GetSteps() {
		if step.GetName() == name {
			return step
		}
	}
	return nil
}

// StepOf returns the step of that name, or nil if the run's flow has none.
func StepOf(run *storedpb.Run, name string) *storedpb.FlowStep { return stepOf(run.GetFlow(), name) }

func find(run *storedpb.Run, matches func(*storedpb.Task) bool) *storedpb.Task {
	if i := slices.IndexFunc(run.GetTasks(), matches); i >= 0 {
		return run.GetTasks()[i]
	}
	return nil
}

// Done reports whether the archive may go on past a task in that status.
func Done(status storedpb.TaskStatus) bool {
	return status == Passed || status == Skipped || status == Unchanged
}

// Finished reports whether every task is done.
func Finished(run *storedpb.Run) bool {
	return find(run, func(t *storedpb.Task) bool { return !Done(t.GetStatus()) }) == nil
}

// FirstFailed returns a task that has failed the archive, or nil.
func FirstFailed(run *storedpb.Run) *storedpb.Task {
	return find(run, func(t *storedpb.Task) bool { return t.GetStatus() == Failed })
}

// ReviewOf returns the run's review.
func ReviewOf(run *storedpb.Run) *storedpb.Task {
	return find(run, func(t *storedpb.Task) bool { return t.GetStep() == Review })
}

// Leased returns the task that runs under a lease, or nil if that lease has ended.
func Leased(run *storedpb.Run, lease eventlog.Version, now eventlog.Time) *storedpb.Task {
	return find(run, func(t *storedpb.Task) bool {
		return t.GetStatus() == Running && t.GetLease() == int64(lease) && eventlog.Time(t.GetDue()) > now
	})
}

// Due returns when the next lease or back-off ends, or zero if there is none.
func Due(run *storedpb.Run) (due eventlog.Time) {
	for _, task := range run.GetTasks() {
		due = eventlog.Earliest(due, eventlog.Time(task.GetDue()))
	}
	return due
}

// Queues sums up the tasks that are under way or have failed, in order of step and status.
func Queues(run *storedpb.Run) (queues []eventlog.Queue) {
	for _, task := range run.GetTasks() {
		if task.GetStatus() < Waiting || task.GetStatus() > Failed {
			continue
		}
		i := slices.IndexFunc(queues, func(q eventlog.Queue) bool { return q.Step == task.GetStep() && q.Status == InQueue(task.GetStatus()) })
		if i < 0 {
			i, queues = len(queues), append(queues, eventlog.Queue{Step: task.GetStep(), Status: InQueue(task.GetStatus())})
		}
		q := &queues[i]
		q.Since, q.Tasks = eventlog.Earliest(q.Since, eventlog.Time(task.GetQueuedAt())), q.Tasks+1
		if q.Step != Review { // reviewers take the oldest first
			q.Priority = run.GetFlow().GetPriority()
		}
	}
	slices.SortFunc(queues, func(a, b eventlog.Queue) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Status, b.Status))
	})
	return queues
}

// InQueue returns a task's status as a shard's queues have it.
func InQueue(status storedpb.TaskStatus) eventlog.QueueStatus { return eventlog.QueueStatus(status) }
