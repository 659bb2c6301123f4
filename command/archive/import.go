package archive

import (
	"cmp"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Import makes an archive follow a row from elsewhere, for as long as nothing
// but imports has touched it.
//
// Only an open row's content counts as approved. A locked or deleted row may
// hold an edit that nobody reviewed, so unlocking or restoring it leads to review.
type Import struct {
	MID     idgen.MID
	Channel string
	Draft
	State       apiv1.State // open if unspecified
	CreatedAt   events.Time
	PublishedAt events.Time

	// Master marks a row of the legacy database while that is the master. It wins
	// over changes made here, its schedule counts as approved, and it starts no purge.
	Master bool
	// KeepRevisions, for a master's row whose content is unchanged, spares what the
	// row cannot express, such as an edit that is pending beside the live revision.
	KeepRevisions bool
}

// ErrChangedHere refuses an import that would overwrite work done here.
var ErrChangedHere = fault.New(fault.Conflict, "CHANGED_HERE", "the archive was made or changed here, so the row was left out")

// Validate implements Command.
func (c Import) Validate() error {
	var bad fault.Fields
	checkOwner(&bad, c.MID, c.Channel)
	c.check(&bad, Editable, importing)
	if _, known := apiv1.State_name[int32(c.State)]; !known {
		bad.Add("state", "is not a known state")
	}
	checkTime(&bad, "created_at", c.CreatedAt)
	checkTime(&bad, "published_at", c.PublishedAt)
	return bad.Err()
}

func (c Import) decide(d *Decision) error {
	switch {
	case d.Exists() && d.MID != c.MID:
		return ErrAIDTaken
	case d.Exists() && !d.Pristine && (!c.Master || !d.Shared || d.Purged):
		return ErrChangedHere
	}

	content := c.over(nil, Editable)
	content.Parts = numberParts(c.Parts, d.Content.GetParts(), d.given.CIDs)
	if c.KeepRevisions {
		content = d.Content
	} else {
		d.produce(flow.End(d.Run), "")
	}
	change := &events.Event_Imported{Imported: &events.Imported{
		Mid:         int64(c.MID),
		Channel:     c.Channel,
		Fields:      Diff(d.Content, content),
		Progress:    c.progress(d.given.Now),
		Private:     c.private(),
		Locked:      c.State == apiv1.State_STATE_LOCKED || c.Master && d.Locked && c.State == apiv1.State_STATE_DELETED,
		Trashed:     c.State == apiv1.State_STATE_DELETED,
		CreatedAt:   int64(cmp.Or(c.CreatedAt, c.PublishedAt)),
		PublishedAt: int64(c.PublishedAt),
		PublishAt:   int64(c.PublishAt),

		Shared:        c.Master || d.Shared || d.given.Sharing && !d.Exists(),
		KeepRevisions: c.KeepRevisions,
	}}
	if change.Imported.GetProgress() == events.Progress_PROGRESS_NONE && !c.private() {
		// An old video must not look as if it came out on the day of the import.
		change.Imported.PublishedAt = int64(cmp.Or(c.PublishedAt, d.PublishedAt, c.PublishAt, c.CreatedAt))
	}
	if change.Imported.GetTrashed() {
		// A row does not say who deleted it. Its creator may restore it if that leads to review, and not straight to viewers.
		change.Imported.Remover = events.Remover_REMOVER_CREATOR
		if c.KeepRevisions {
			change.Imported.Remover = events.Remover_REMOVER_STAFF
		}
	}
	if change.Imported.GetTrashed() && !c.Master {
		change.Imported.PurgeAt = int64(d.given.purgeAt())
	}
	if len(change.Imported.GetFields()) == 0 {
		content = nil
		after := Evolve(d.State, d.nextEntry(), change)
		after.Version, after.ShownVersion, after.UpdatedAt = d.Version, d.ShownVersion, d.UpdatedAt
		if after == d.State {
			return nil
		}
	}
	d.emitWith(change, content, "")
	return nil
}

func (c Import) progress(now events.Time) events.Progress {
	if c.Master && c.State == apiv1.State_STATE_SCHEDULED && c.PublishAt != 0 {
		return events.Progress_PROGRESS_SCHEDULED
	}
	switch c.State {
	case apiv1.State_STATE_UNSPECIFIED, apiv1.State_STATE_OPEN:
		if c.PublishAt > now {
			return events.Progress_PROGRESS_SCHEDULED
		}
		return events.Progress_PROGRESS_NONE
	case apiv1.State_STATE_REJECTED, apiv1.State_STATE_FAILED:
		return events.Progress_PROGRESS_REJECTED
	default:
		return events.Progress_PROGRESS_IN_REVIEW
	}
}
