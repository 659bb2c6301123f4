package flow

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Revision is content to be produced, and what went before it.
type Revision struct {
	Number  int32
	Content *storedpb.Content
	Trace   eventlog.Trace

	Live     *storedpb.Content // nil if none
	Replaced *storedpb.Content // the pending revision that this one supersedes, if any
	Run      *storedpb.Run     // of Replaced
}

// Plan starts a revision's production. A task whose input is as it was in the
// replaced revision carries on where it stood, and one whose input is as in the
// live revision has nothing to do. Every revision is reviewed.
func Plan(flow *storedpb.Flow, r Revision, now eventlog.Time) *storedpb.StepEvent {
	sinceReplaced, sinceLive := changes(flow, r.Replaced, r.Content), changes(flow, r.Live, r.Content)
	earlier := make(map[key]*storedpb.Task, len(r.Run.GetTasks()))
	for _, task := range r.Run.GetTasks() {
		earlier[keyOf(task)] = task
	}

	run := storedpb.ShallowClone(r.Run)
	run.Flow, run.Revision, run.Trace, run.Tasks = flow, r.Number, string(r.Trace), nil
	var unfinished taskSet
	for _, step := range flow.GetSteps() {
		for _, task := range tasksOf(step, r.Content) {
			k, blocked := keyOf(task), unfinished.before(flow, step, task.GetCid())
			task.Revision = r.Number
			// A worker on the whole archive was given the first part's file, and its output would go to the one that is first now.
			old := earlier[k]
			hasOldFile := old.GetStatus() == Running && k.cid == 0 && firstFile(r.Replaced) != firstFile(r.Content)
			switch {
			case k.step != Review && old != nil && !hasOldFile && !sinceReplaced.has(k) && (!blocked || Done(old.GetStatus())):
				seconds := task.GetSeconds()
				task = proto.CloneOf(old)
				task.Seconds = seconds
			case k.step != Review && !sinceLive.has(k):
				task.Status = Unchanged
			case blocked:
				task.Status = Blocked
			default:
				task.Status, task.QueuedAt = Waiting, int64(now)
			}
			if !Done(task.GetStatus()) {
				unfinished.add(k)
			}
			run.Tasks = append(run.Tasks, task)
		}
	}
	return &storedpb.StepEvent{Change: storedpb.StepChange_STEP_CHANGE_PLANNED, Plan: run}
}

func firstFile(content *storedpb.Content) string {
	if parts := content.GetParts(); len(parts) > 0 {
		return parts[0].GetFilename()
	}
	return ""
}

func tasksOf(step *storedpb.FlowStep, content *storedpb.Content) (tasks []*storedpb.Task) {
	whole := &storedpb.Task{Step: step.GetName()}
	for _, part := range content.GetParts() {
		seconds := int64(part.GetDurationSeconds())
		whole.Seconds += seconds
		if step.GetPerPart() {
			tasks = append(tasks, &storedpb.Task{Step: step.GetName(), Cid: part.GetCid(), Seconds: seconds})
		}
	}
	if step.GetPerPart() {
		return tasks
	}
	return []*storedpb.Task{whole}
}

// changes returns the tasks whose input differs between two contents. What the
// steps before a task produce is part of its input, but a verdict is not.
func changes(flow *storedpb.Flow, old, content *storedpb.Content) (changed taskSet) {
	files := make(map[int64]string, len(old.GetParts()))
	for _, part := range old.GetParts() {
		files[part.GetCid()] = part.GetFilename()
	}
	differs := func(input string) bool {
		before, after := old.ProtoReflect(), content.ProtoReflect()
		if field := after.Descriptor().Fields().ByName(protoreflect.Name(input)); field != nil {
			return !before.Get(field).Equal(after.Get(field))
		}
		// A newer program planned the step, and its input is among the fields that this one does not know.
		return !bytes.Equal(before.GetUnknown(), after.GetUnknown())
	}

	for _, step := range flow.GetSteps() {
		whole := old == nil || step.GetReadsAll() && !proto.Equal(old, content) || slices.ContainsFunc(step.GetInputs(), differs)
		if !step.GetPerPart() {
			if step.GetName() != Review && (whole || changed.before(flow, step, 0)) {
				changed.add(key{step: step.GetName()})
			}
			continue
		}
		kept := 0
		for _, part := range content.GetParts() {
			file, had := files[part.GetCid()]
			if had {
				kept++
			}
			if whole || !had || file != part.GetFilename() || changed.before(flow, step, part.GetCid()) {
				changed.add(key{step.GetName(), part.GetCid()})
			}
		}
		if kept < len(files) { // A part is gone, so a later step on the whole archive has a different input.
			changed.add(key{step: step.GetName()})
		}
	}
	return changed
}

// taskSet is a set of tasks. A step's key with no cid stands for any of its tasks.
type taskSet struct{ set map[key]bool }

func (m *taskSet) add(k key) {
	if m.set == nil {
		m.set = map[key]bool{}
	}
	m.set[k], m.set[key{step: k.step}] = true, true
}

func (m *taskSet) has(k key) bool { return m.set[k] }

// before reports whether a task waits for one that is in the set. Between two steps
// per part, a part waits only for itself.
func (m *taskSet) before(flow *storedpb.Flow, step *storedpb.FlowStep, cid int64) bool {
	return slices.ContainsFunc(step.GetAfter(), func(name string) bool {
		if stepOf(flow, name).GetPerPart() {
			return m.has(key{name, cid})
		}
		return m.has(key{step: name})
	})
}
