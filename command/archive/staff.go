package archive

import (
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/fault"
)

// Review gives the verdict on the pending revision. A verdict is final, so that
// of two reviewers who disagree, the second is told rather than obeyed.
type Review struct {
	Revision int32
	Verdict  apiv1.Verdict
	Reason   string
}

// Validate implements Command.
func (c Review) Validate() error {
	var bad fault.Fields
	if c.Revision < 1 {
		bad.Add("revision", "is required: name the revision that was reviewed")
	}
	if c.Verdict != apiv1.Verdict_VERDICT_APPROVE && c.Verdict != apiv1.Verdict_VERDICT_REJECT {
		bad.Add("verdict", "must be VERDICT_APPROVE or VERDICT_REJECT")
	}
	checkText(&bad, "reason", c.Reason, MaxReason)
	return bad.Err()
}

func (c Review) decide(d *Decision) error {
	if err := d.expect(&c.Revision); err != nil {
		return err
	}
	if d.Trashed() {
		return ErrTrashed
	}
	reject := c.Verdict == apiv1.Verdict_VERDICT_REJECT
	task := flow.ReviewOf(d.Run) // nil under the default flow
	switch {
	case d.IsDraft():
		return fault.New(fault.Precondition, "NOT_READY_FOR_REVIEW", "the archive is a draft; its creator has not submitted it")
	case task.GetStatus() == flow.Blocked:
		return fault.New(fault.Precondition, "NOT_READY_FOR_REVIEW", "the steps before the review of revision %d are not done; its timeline shows them", c.Revision)
	case d.Progress() != storedpb.Progress_PROGRESS_IN_REVIEW && task.GetStatus() != flow.Waiting:
		if rejected := d.Progress() == storedpb.Progress_PROGRESS_REJECTED; rejected != reject {
			return fault.New(fault.Conflict, "ALREADY_REVIEWED",
				"revision %d already has the opposite verdict; an approved archive can be locked, and a rejected one edited", c.Revision)
		}
	case reject:
		d.emitStep(flow.Reject(task), "")
		d.emitWith(&storedpb.Event_Rejected{Rejected: &storedpb.Rejected{Explained: c.Reason != ""}}, nil, c.Reason)
	default:
		d.emitStep(flow.Pass(task), "")
		d.emitWith(&storedpb.Event_Approved{Approved: &storedpb.Approved{Processing: !flow.Finished(d.Run)}}, nil, c.Reason)
	}
	return nil
}

// Lock takes an archive away from viewers, or gives its lock another reason.
type Lock struct{ Reason string }

// Validate implements Command.
func (c Lock) Validate() error { return validateReason(c.Reason) }

func (c Lock) decide(d *Decision) error {
	if !d.Locked() || c.Reason != "" && c.Reason != d.Reasons.Lock {
		d.emitWith(&storedpb.Event_Locked{Locked: &storedpb.Locked{Explained: c.Reason != ""}}, nil, c.Reason)
	}
	return nil
}

// Unlock lifts a lock. Nothing else does.
type Unlock struct{ Reason string }

// Validate implements Command.
func (c Unlock) Validate() error { return validateReason(c.Reason) }

func (c Unlock) decide(d *Decision) error {
	if d.Locked() {
		d.emitWith(&storedpb.Event_Unlocked{Unlocked: &storedpb.Unlocked{}}, nil, c.Reason)
	}
	return nil
}

func validateReason(reason string) error {
	var bad fault.Fields
	checkText(&bad, "reason", reason, MaxReason)
	return bad.Err()
}
