package archive

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Import makes an archive follow a row from elsewhere, for as long as nothing
// but imports has touched it. What the row leaves at its zero value stays as it is stored.
//
// Only an open row's content counts as approved. A locked or deleted row may
// hold an edit that nobody reviewed, so unlocking or restoring it leads to review,
// unless the row's Standing says what was approved.
type Import struct {
	MID     idgen.MID
	Channel string
	Input
	State       apiv1.State // a new archive is open if it is unspecified
	CreatedAt   eventlog.Time
	PublishedAt eventlog.Time
	Standing
	// Clear names fields of Clearable that become what the row has, even if that is nothing.
	Clear []Field
	// Reopen lets State lift a lock, or take the archive out of staff's trash.
	Reopen bool

	// Master marks a row of the legacy database while that is the master. It is whole, so its zero values
	// count too. It wins over locks and changes made here, its schedule counts as approved, and it starts no purge.
	Master bool
	// KeepRevisions, for a master's row whose content is unchanged, spares what the
	// row cannot express, such as an edit that is pending beside the live revision.
	KeepRevisions bool
}

// Standing is what the one word of a row's state leaves out. Exports carry it.
type Standing struct {
	// OtherStates are those that the trash and the lock hide, such as locked and rejected for a deleted archive.
	OtherStates    []apiv1.State
	Live           *Input // the approved revision
	Reasons        Reasons
	DeletedByStaff *bool
}

// FieldChannel is set by an import or by the submitter's token, and so is not Editable.
const FieldChannel = "channel"

// allContent is the fields of content, without the parts, which a row need not have.
var allContent = contentFields(func(*content.Field) bool { return true })

// Clearable is the fields that an import can empty.
var Clearable = append(contentFields(func(f *content.Field) bool { return !f.Required }), FieldChannel, FieldParts, FieldPublishAt)

// The refusals of a row that is valid in itself.
var (
	ErrChangedHere = fault.New(fault.Conflict, "CHANGED_HERE", "the archive was made or changed here, so the row was left out")
	ErrLiftsLock   = fault.New(fault.Precondition, "ARCHIVE_LOCKED",
		"the archive is locked, and the row's state would lift the lock; it stays locked, and the row was left out")
	ErrNotADraft     = fault.New(fault.Precondition, "NOT_A_DRAFT", "the row says draft, and the archive has been submitted; the row was left out")
	ErrUndoesRemoval = fault.New(fault.Precondition, "DELETED_BY_STAFF",
		"staff deleted the archive, and the row's state would restore it; it stays in the trash, and the row was left out")
)

// Validate implements Command.
func (c Import) Validate() error {
	var bad fault.Fields
	checkOwner(&bad, c.MID, c.Channel)
	if !c.says(apiv1.State_STATE_DRAFT) {
		c.checkComplete(&bad, allContent)
	}
	c.check(&bad, Editable, importing)
	if _, known := apiv1.State_name[int32(c.State)]; !known {
		bad.Add("state", "is not a known state")
	}
	checkTime(&bad, "created_at", c.CreatedAt)
	checkTime(&bad, "published_at", c.PublishedAt)
	for _, field := range c.Clear {
		if !slices.Contains(Clearable, field) {
			bad.Add("clear_fields", "has %.40q, which is not a field that can be emptied", field)
			break
		}
	}
	c.checkStanding(&bad)
	return bad.Err()
}

func (c Import) checkStanding(bad *fault.Fields) {
	given := len(c.OtherStates) > 0 || c.Live != nil || c.Reasons != Reasons{} || c.DeletedByStaff != nil
	if given && c.State == apiv1.State_STATE_UNSPECIFIED {
		bad.Add("state", "is required beside other_states, live_content, a reason or deleted_by_staff")
	}
	for _, state := range c.OtherStates {
		if _, known := apiv1.State_name[int32(state)]; !known || state == apiv1.State_STATE_UNSPECIFIED {
			bad.Add("other_states", "has one that is not a known state")
			break
		}
	}
	checkText(bad, "lock_reason", c.Reasons.Lock, MaxReason)
	checkText(bad, "reject_reason", c.Reasons.Reject, MaxReason)
	if c.Live == nil {
		return
	}
	var own fault.Fields
	c.Live.check(&own, Editable, importing)
	c.Live.checkComplete(&own, allContent)
	if slices.ContainsFunc(c.Live.Parts, func(part PartInput) bool { return part.CID == 0 }) {
		own.Add("parts", "must each have a cid")
	}
	for _, field := range own {
		bad.Add("live_content."+field.Name, "%s", field.Problem)
	}
}

func (c Import) decide(d *Decision) error {
	switch {
	case d.Exists() && d.MID() != c.MID:
		return ErrAIDTaken
	case d.Exists() && !d.Pristine() && (!c.Master || !d.Shared() || d.Purged()):
		return ErrChangedHere
	case c.says(apiv1.State_STATE_DRAFT) && (c.Master || c.Live != nil || d.Exists() && !d.IsDraft()):
		return ErrNotADraft
	case c.Master:
		return c.followMaster(d)
	default:
		return c.merge(d)
	}
}

// followMaster replaces all that the row can express.
func (c Import) followMaster(d *Decision) error {
	// A legacy row stands for the live revision, if there is one, so that is the one that it changes.
	base := cmp.Or(d.LiveContent, d.Content)
	revision := c.over(base, Editable)
	revision.Parts = numberParts(c.Parts, d.Content.GetParts(), d.given.CIDs)
	if d.Live().Exists() && d.Pending().Exists() {
		// Those parts are clones of the pending revision's, and may hold a newer program's fields that nobody has approved.
		// So keep their cids, and clone the live revision's parts instead.
		revision.Parts = numberParts(withCIDs(c.Parts, revision.GetParts()), base.GetParts(), nil)
	}
	if c.KeepRevisions {
		revision = d.Content
	} else {
		if _, err := d.attach(revision, nil); err != nil {
			return err
		}
		d.emitStep(flow.End(d.Run), "")
	}
	row := &storedpb.Imported{
		Mid:         int64(c.MID),
		Channel:     c.Channel,
		Progress:    c.masterProgress(d.given.Now),
		Private:     c.private(),
		Locked:      c.State == apiv1.State_STATE_LOCKED || d.Locked() && c.State == apiv1.State_STATE_DELETED,
		Trashed:     c.State == apiv1.State_STATE_DELETED,
		CreatedAt:   int64(cmp.Or(c.CreatedAt, c.PublishedAt)),
		PublishedAt: int64(c.PublishedAt),
		PublishAt:   int64(c.PublishAt),

		Shared:        true,
		KeepRevisions: c.KeepRevisions,
	}
	approves := row.GetProgress() == storedpb.Progress_PROGRESS_NONE || row.GetProgress() == storedpb.Progress_PROGRESS_SCHEDULED
	if approves && !d.Live().Exists() && d.Progress() != storedpb.Progress_PROGRESS_SCHEDULED && revision.HasUnknown() {
		// The revision has fields that only a newer program knows, and legacy's reviewers may not have seen them.
		// This program cannot tell, so the archive waits for a review here.
		row.Progress = storedpb.Progress_PROGRESS_IN_REVIEW
	}
	if row.GetProgress() == storedpb.Progress_PROGRESS_NONE && !c.private() {
		// An old video must not look as if it came out on the day of the import.
		row.PublishedAt = int64(cmp.Or(c.PublishedAt, d.PublishedAt(), c.PublishAt, c.CreatedAt))
	}
	if row.GetTrashed() {
		// A row does not say who deleted it. Its creator may restore it if that leads to review, and not straight to viewers.
		row.Remover = storedpb.Remover_REMOVER_CREATOR
		if c.KeepRevisions {
			row.Remover = storedpb.Remover_REMOVER_STAFF
		}
	}
	d.emitImported(row, revision)
	return nil
}

func (c Import) masterProgress(now eventlog.Time) storedpb.Progress {
	if c.State == apiv1.State_STATE_SCHEDULED && c.PublishAt != 0 {
		return storedpb.Progress_PROGRESS_SCHEDULED
	}
	switch c.State {
	case apiv1.State_STATE_UNSPECIFIED, apiv1.State_STATE_OPEN:
		if c.PublishAt > now {
			return storedpb.Progress_PROGRESS_SCHEDULED
		}
		return storedpb.Progress_PROGRESS_NONE
	case apiv1.State_STATE_REJECTED, apiv1.State_STATE_FAILED:
		return storedpb.Progress_PROGRESS_REJECTED
	default:
		return storedpb.Progress_PROGRESS_IN_REVIEW
	}
}

// emitImported applies a row with that content, unless it would change nothing.
func (d *Decision) emitImported(row *storedpb.Imported, revision *storedpb.Content) {
	row.Fields = Diff(d.Content, revision)
	if len(row.GetFields()) == 0 && (d.Content.HasUnknown() || revision.HasUnknown()) && !proto.Equal(d.Content, revision) {
		// The two differ only in fields that a newer program knows. An event that names no field makes no new revision,
		// and would approve the pending one in this one's place. So the event names the parts, a name that every consumer knows.
		row.Fields = []string{string(FieldParts)}
	}
	if len(row.GetFields()) == 0 && !d.Exists() { // Even an empty draft needs a first revision.
		row.Fields = []string{string(FieldTitle)}
	}
	change := &storedpb.Event_Imported{Imported: row}
	if d.revisedBy(row) {
		d.emitWith(change, revision, "")
		return
	}
	// Every event may change the two versions and the time, so they do not count as a difference.
	after := Evolve(d.State, d.nextEntry(), change).facts
	after.Version, after.ShownVersion, after.UpdatedAt = int64(d.Version()), int64(d.ShownVersion()), int64(d.UpdatedAt())
	if !d.Equal(StateOf(after)) {
		d.emit(change)
	}
}
