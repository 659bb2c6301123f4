package archive

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// ErrLeaseEnded refuses a worker whose task is no longer theirs.
var ErrLeaseEnded = fault.New(fault.Conflict, "LEASE_ENDED",
	"the lease has expired, was answered already, or its task was superseded; drop the task")

// MaxClaim is the most tasks in one claim.
const MaxClaim = 32

// Claim leases up to Tasks of a step's waiting tasks, and perhaps none.
type Claim struct {
	Step  string
	Tasks int
}

// Validate implements Command.
func (c Claim) Validate() error {
	var bad fault.Fields
	checkWorkerStep(&bad, c.Step)
	if c.Tasks < 1 || c.Tasks > MaxClaim {
		bad.Add("max_tasks", "must be from 1 to %d", MaxClaim)
	}
	return bad.Err()
}

func checkWorkerStep(bad *fault.Fields, step string) {
	if !flow.ValidName(step) {
		bad.Add("step", flow.NameRule)
	} else if step == flow.Review {
		bad.Add("step", "must not be review, which only a verdict ends")
	}
}

func (c Claim) decide(d *Decision) error {
	for len(d.Leases) < c.Tasks && !d.halted() {
		claimed := flow.Claim(d.Run, c.Step, d.given.Now)
		if claimed == nil {
			break
		}
		d.emitStep(claimed, "")
		d.Leases = append(d.Leases, d.Steps[len(d.Steps)-1].Entry.Version)
	}
	return nil
}

// Answer is what a worker says about the task that it holds.
type Answer struct {
	Lease   eventlog.Version
	Outcome Outcome
	Message string            // why it failed
	Output  *apiv1.TaskOutput // if it has passed; may be nil
}

// Outcome is how a worker's attempt stands.
type Outcome uint8

// The outcomes.
const (
	StillWorking Outcome = iota // extends the lease
	Completed
	FailedThisTime
	FailedForGood // no retry could help
)

// Validate implements Command.
func (c Answer) Validate() error {
	var bad fault.Fields
	checkText(&bad, "reason", c.Message, MaxReason)
	checkOutput(&bad, c.Output)
	if c.Outcome >= FailedThisTime && strings.TrimSpace(c.Message) == "" {
		bad.Add("reason", "is required: the creator is shown it")
	}
	return bad.Err()
}

func (c Answer) decide(d *Decision) error {
	task := flow.Leased(d.Run, c.Lease, d.given.Now)
	if task == nil {
		return ErrLeaseEnded
	}
	switch c.Outcome {
	case StillWorking:
		d.emitStep(flow.Extend(d.Run, task, d.given.Now), "")
		d.Leases = append(d.Leases, c.Lease)
	case Completed:
		if err := d.produce(task, c.Output); err != nil {
			return err
		}
		measured := proto.CloneOf(task) // The statistics count the video that a step got through.
		measured.Seconds = secondsOf(d.Content, task.GetCid())
		d.emitStep(flow.Pass(measured), "")
	case FailedThisTime, FailedForGood:
		d.emitStep(flow.Fail(d.Run, task, c.Outcome == FailedForGood, d.given.Now), c.Message)
	}
	return nil
}

// Selection names tasks of the pending revision. What is left out matches all.
type Selection struct {
	Step             string
	CID              idgen.CID
	ExpectedRevision *int32
}

// choose returns the selected tasks that are in one of the statuses.
func (s Selection) choose(d *Decision, statuses ...storedpb.TaskStatus) (tasks []*storedpb.Task, err error) {
	if d.Trashed() {
		return nil, ErrTrashed
	}
	if err := d.expect(s.ExpectedRevision); err != nil {
		return nil, err
	}
	if d.halted() {
		return nil, fault.New(fault.Precondition, "REVISION_REJECTED", "the revision was turned down; edit or resubmit it to start its production again")
	}
	if s.Step != "" && flow.StepOf(d.Run, s.Step) == nil {
		return nil, fault.New(fault.Precondition, "NO_SUCH_STEP", "the archive is in no flow with a step %q; its timeline lists its steps", s.Step)
	}
	for _, task := range d.Run.GetTasks() {
		if (s.Step == "" || task.GetStep() == s.Step) && (s.CID == 0 || task.GetCid() == int64(s.CID)) && slices.Contains(statuses, task.GetStatus()) {
			tasks = append(tasks, task)
		}
	}
	return tasks, nil
}

// Retry gives failed tasks fresh attempts.
type Retry struct {
	Selection
	// Force, which is for staff, also cuts short the back-offs and the leases of a named step.
	Force bool
}

// Validate implements Command.
func (c Retry) Validate() error {
	var bad fault.Fields
	if c.Step != "" {
		checkWorkerStep(&bad, c.Step)
	}
	return bad.Err()
}

func (c Retry) decide(d *Decision) error {
	statuses := []storedpb.TaskStatus{flow.Failed}
	if c.Force && c.Step != "" {
		statuses = append(statuses, flow.BackingOff, flow.Running)
	}
	tasks, err := c.choose(d, statuses...)
	if err == nil && len(tasks) == 0 {
		return fault.New(fault.Precondition, "NOTHING_TO_RETRY", "no such task has failed; the archive's timeline shows where each stands")
	}
	d.emitStep(flow.Retry(tasks, d.given.Now), "")
	return err
}

// Skip lets the pending revision go on without a step's unfinished tasks.
type Skip struct {
	Selection
	Reason string
}

// Validate implements Command.
func (c Skip) Validate() error {
	var bad fault.Fields
	checkWorkerStep(&bad, c.Step)
	checkText(&bad, "reason", c.Reason, MaxReason)
	return bad.Err()
}

func (c Skip) decide(d *Decision) error {
	tasks, err := c.choose(d, flow.Blocked, flow.Waiting, flow.Running, flow.BackingOff, flow.Failed)
	if err == nil && len(tasks) == 0 {
		return fault.New(fault.Precondition, "NOTHING_TO_SKIP", "no such task is unfinished; the archive's timeline shows where each stands")
	}
	d.emitStep(flow.Skip(tasks), c.Reason)
	return err
}
