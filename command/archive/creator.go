package archive

import (
	"cmp"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Submit creates an archive and starts its production.
type Submit struct {
	MID     idgen.MID
	Channel string
	Input
	// AsDraft keeps it from production until SubmitDraft.
	AsDraft bool
}

// Validate implements Command.
func (c Submit) Validate() error {
	var bad fault.Fields
	checkOwner(&bad, c.MID, c.Channel)
	if !c.AsDraft {
		c.checkComplete(&bad, Editable)
	}
	c.check(&bad, Editable, submitting)
	return bad.Err()
}

func (c Submit) decide(d *Decision) error {
	if d.Exists() {
		return ErrAIDTaken
	}
	content := c.over(nil, Editable)
	if err := d.checkNewCategories(content, nil); err != nil {
		return err
	}
	content.Parts = numberParts(c.Parts, nil, d.given.CIDs)
	if err := d.attachOwn(content, nil); err != nil {
		return err
	}
	if c.AsDraft {
		d.emitWith(&storedpb.Event_Drafted{Drafted: &storedpb.Drafted{
			Mid: int64(c.MID), Channel: c.Channel, Private: c.private(), PublishAt: int64(c.PublishAt), Shareable: d.given.Sharing,
		}}, content, "")
		return nil
	}
	d.submit(&storedpb.Submitted{Mid: int64(c.MID), Channel: c.Channel, Private: c.private(), PublishAt: int64(c.PublishAt), Shared: d.given.Sharing}, content)
	return nil
}

// submit starts the production of an archive's first revision.
func (d *Decision) submit(submitted *storedpb.Submitted, content *storedpb.Content) {
	plan := d.plan(submitted.GetChannel(), content)
	submitted.CategoryId, submitted.Processing = content.GetCategoryId(), reviewWaits(plan)
	d.emitWith(&storedpb.Event_Submitted{Submitted: submitted}, content, "")
	d.emitStep(plan, "")
}

// SubmitDraft starts a draft's production. From then on the archive is as if it had been submitted at that moment.
type SubmitDraft struct{}

// Validate implements Command.
func (SubmitDraft) Validate() error { return nil }

func (SubmitDraft) decide(d *Decision) error {
	switch {
	case d.Trashed():
		return ErrTrashed
	case !d.IsDraft():
		return fault.New(fault.Precondition, "NOT_A_DRAFT", "the archive has been submitted already")
	}
	var bad fault.Fields
	Input{Content: d.Content, Parts: make([]PartInput, len(d.Content.GetParts()))}.checkComplete(&bad, Editable)
	d.checkListed(&bad, categoryField, d.Content.GetCategoryId())
	if len(bad) == 0 {
		d.submit(&storedpb.Submitted{
			Mid: int64(d.MID()), Channel: d.Channel(), Private: d.Private(), PublishAt: int64(d.PublishAt()), Shared: d.given.Sharing && d.facts.GetShareable(),
		}, d.Content)
	}
	return bad.Err()
}

// Edit changes the masked fields. New content becomes the pending revision and
// goes through production; visibility and schedule act at once.
type Edit struct {
	Input
	Mask             []Field
	ExpectedRevision *int32
	// BringsBack, if not nil, is an earlier revision of this archive, whose files and results the edit may name again.
	BringsBack *storedpb.Content
}

// Validate implements Command.
func (c Edit) Validate() error {
	var bad fault.Fields
	if len(c.Mask) == 0 {
		bad.Add("update_mask", "is empty; give at least one field to change")
	}
	for _, field := range c.Mask {
		if !slices.Contains(Editable, field) {
			bad.Add(string(field), "is not a field that can be edited")
		}
	}
	c.check(&bad, c.Mask, editing)
	// Only deciding shows whether the archive is a draft, which may be incomplete. An edit that is refused anyway hears of that too.
	if len(bad) > 0 {
		c.checkComplete(&bad, c.Mask)
	}
	return bad.Err()
}

// ValidateSubmitted is Validate for an archive that is not a draft.
func (c Edit) ValidateSubmitted() error {
	var lacking fault.Fields
	c.checkComplete(&lacking, c.Mask)
	return cmp.Or(c.Validate(), lacking.Err())
}

func (c Edit) decide(d *Decision) error {
	if d.Trashed() {
		return ErrTrashed
	}
	if err := d.expect(c.ExpectedRevision); err != nil {
		return err
	}

	var lacking fault.Fields
	c.checkComplete(&lacking, c.Mask)
	if len(lacking) > 0 && !d.IsDraft() {
		return lacking.Err()
	}
	content := c.over(d.Content, c.Mask)
	if err := d.checkNewCategories(content, nil); err != nil {
		return err
	}
	if slices.Contains(c.Mask, FieldParts) {
		var err error
		if content.Parts, err = editParts(c.Parts, d.Content.GetParts(), d.given.CIDs); err != nil {
			return err
		}
	}
	if d.showsProducedCover(content.GetCoverUrl()) { // The caller has sent back what they read.
		content.CoverUrl = ""
	}
	if err := d.attachOwn(content, c.BringsBack); err != nil {
		return err
	}
	if fields := Diff(d.Content, content); len(fields) > 0 {
		d.revise(content, fields)
	}
	if c.schedulesFirstOpening(d) {
		d.emit(&storedpb.Event_Rescheduled{Rescheduled: &storedpb.Rescheduled{PublishAt: int64(c.PublishAt), Withdraws: true}})
	}

	if slices.Contains(c.Mask, FieldVisibility) && c.private() != d.Private() {
		d.emit(&storedpb.Event_VisibilityChanged{VisibilityChanged: &storedpb.VisibilityChanged{Private: c.private()}})
	}

	if slices.Contains(c.Mask, FieldPublishAt) && c.PublishAt != d.PublishAt() {
		switch {
		case d.Pending().Exists():
			d.emit(&storedpb.Event_Rescheduled{Rescheduled: &storedpb.Rescheduled{PublishAt: int64(c.PublishAt)}})
			d.releaseIfDue()
		case c.PublishAt > d.given.Now:
			return fault.New(fault.Precondition, "NOTHING_TO_SCHEDULE", "the archive has no pending revision to hold back; "+
				"a private one that viewers have never seen can be scheduled by making it public in the same edit")
		}
	}
	return nil
}

// schedulesFirstOpening reports whether the edit makes public, with a time to come, an archive that was approved
// while it was private. Its live revision would otherwise open at once, which is not what a schedule asks for.
func (c Edit) schedulesFirstOpening(d *Decision) bool {
	makesPublic := slices.Contains(c.Mask, FieldVisibility) && d.Private() && !c.private()
	schedules := slices.Contains(c.Mask, FieldPublishAt) && c.PublishAt > d.given.Now
	return makesPublic && schedules && d.Live().Exists() && d.PublishedAt() == 0
}

// revise makes content the pending revision, and starts its production unless the archive is a draft.
func (d *Decision) revise(content *storedpb.Content, changed []string) {
	var plan *storedpb.StepEvent
	if !d.IsDraft() {
		plan = d.plan(d.Channel(), content)
	}
	content = d.withoutOutdatedResults(content, plan.GetPlan())
	d.emitWith(&storedpb.Event_Edited{Edited: &storedpb.Edited{Fields: changed, Processing: reviewWaits(plan)}}, content, "")
	d.emitStep(plan, "")
}

func (f Input) private() bool { return f.Visibility == apiv1.Visibility_VISIBILITY_PRIVATE }

// Resubmit sends a rejected revision through production again. A verdict is final, so the content becomes a new revision.
type Resubmit struct{}

// Validate implements Command.
func (Resubmit) Validate() error { return nil }

func (Resubmit) decide(d *Decision) error {
	if d.Trashed() {
		return ErrTrashed
	}
	if d.Progress() != storedpb.Progress_PROGRESS_REJECTED {
		return fault.New(fault.Precondition, "NOT_REJECTED", "only a rejected revision can be resubmitted")
	}
	d.revise(d.Content, nil)
	return nil
}

// Discard drops the pending revision and goes back to the live one.
type Discard struct{ ExpectedRevision *int32 }

// Validate implements Command.
func (Discard) Validate() error { return nil }

func (c Discard) decide(d *Decision) error {
	if d.Trashed() {
		return ErrTrashed
	}
	if err := d.expect(c.ExpectedRevision); err != nil {
		return err
	}
	if !d.Live().Exists() {
		return fault.New(fault.Precondition, "NO_LIVE_REVISION",
			"the archive has no approved revision to go back to; edit or delete it instead")
	}
	if d.Pending().Exists() {
		d.emit(&storedpb.Event_EditDiscarded{EditDiscarded: &storedpb.EditDiscarded{}})
	}
	return nil
}

// Wake does whatever has fallen due. Sent early or twice, it does nothing.
type Wake struct{}

// Validate implements Command.
func (Wake) Validate() error { return nil }

func (Wake) decide(d *Decision) error {
	if d.PurgeAt() != 0 && d.PurgeAt() <= d.given.Now && !d.Locked() && !d.given.PurgesOff {
		return Purge{}.decide(d)
	}
	for _, expired := range flow.Expire(d.Run, d.given.Now) {
		d.emitStep(expired, "timed out: the worker did not finish or did not answer")
	}
	d.releaseIfDue()
	return nil
}
