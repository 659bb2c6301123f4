package archive

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// merged is what an archive is to be once a row has been laid over it.
type merged struct {
	content   *storedpb.Content // of the newest revision
	live      *storedpb.Content // nil if no revision is approved
	progress  storedpb.Progress // of content; none if that is the live revision
	publishAt eventlog.Time
	reasons   Reasons

	private, locked, trashed, byStaff bool
}

// merge changes what the row gives, and keeps the rest.
func (c Import) merge(d *Decision) error {
	to := merged{
		content:   c.contentOver(d),
		publishAt: orStored(c, FieldPublishAt, c.PublishAt, d.PublishAt()),
		reasons:   Reasons{Lock: cmp.Or(c.Reasons.Lock, d.Reasons.Lock), Reject: cmp.Or(c.Reasons.Reject, d.Reasons.Reject)},
		private:   c.private() || c.Visibility == apiv1.Visibility_VISIBILITY_UNSPECIFIED && d.Private(),
	}
	if c.PublishAt == 0 && c.PublishedAt > d.given.Now && !d.Live().Exists() {
		to.publishAt = max(to.publishAt, c.PublishedAt) // Other platforms have one column for both times.
	}
	to.locked, to.trashed = c.lockAndTrash(d.State)
	switch {
	case c.Reopen:
	case d.Locked() && !to.locked:
		return ErrLiftsLock
	case d.inStaffsTrash() && !to.trashed:
		return ErrUndoesRemoval
	}
	to.live, to.progress = c.revisions(d, to)
	if err := d.checkNewCategories(to.content, to.live); err != nil {
		return err
	}
	// A row may come from another store, so a name that is none of this creator's uploads stays a mere name.
	for _, revision := range [...]*storedpb.Content{to.content, to.live} {
		if revision != nil && revision != d.LiveContent {
			if _, err := d.attach(revision, nil); err != nil {
				return err
			}
		}
	}
	if c.DeletedByStaff != nil {
		to.byStaff = *c.DeletedByStaff
	} else {
		// Nobody says who deleted it. A row must not let its creator restore it straight to viewers.
		to.byStaff = to.live != nil && (!d.Trashed() || !d.Live().Exists())
	}
	c.emitMerged(d, to)
	return nil
}

// orStored returns the row's value of a field, or the stored one if the row leaves the field out.
func orStored[T comparable](c Import, field Field, given, stored T) T {
	if slices.Contains(c.Clear, field) {
		return given
	}
	return cmp.Or(given, stored)
}

// contentOver returns the stored content with the fields that the row gives or clears.
func (c Import) contentOver(d *Decision) *storedpb.Content {
	revision := c.overWhere(d.Content, c.givenFields())
	revision.Parts = numberParts(c.Parts, d.Content.GetParts(), d.given.CIDs)
	if !slices.Contains(c.Clear, FieldParts) {
		revision.Parts = completeParts(c.Parts, revision.GetParts(), d.Content.GetParts())
	}
	return revision
}

// givenFields returns a test of whether the row has a value for a field, or clears it.
func (c Import) givenFields() func(*content.Field) bool {
	values, cleared := content.Of(c.Content), c.Clear
	return func(f *content.Field) bool { return !values.Empty(f) || slices.Contains(cleared, Field(f.Name)) }
}

// completeParts fills in, from the stored parts, what a row's parts leave out. numbered is the inputs with their cids.
func completeParts(inputs []PartInput, numbered, stored []*storedpb.Part) []*storedpb.Part {
	// A file's duration column comes as one part with nothing else, which is no list of parts.
	onlyDuration := len(inputs) == 1 && inputs[0].CID == 0 && inputs[0].Filename == "" && numbered[0].GetTitle() == ""
	if len(inputs) == 0 || onlyDuration && len(stored) > 1 {
		return stored
	}
	for i, input := range inputs {
		at := slices.IndexFunc(stored, func(old *storedpb.Part) bool {
			switch {
			case input.CID != 0:
				return old.GetCid() == int64(input.CID)
			case input.Filename != "" && old.GetFilename() != "":
				return old.GetFilename() == input.Filename
			default: // Only its place can name the part, and places shift when parts come or go.
				return len(inputs) == len(stored) && old.GetCid() == numbered[i].GetCid()
			}
		})
		if at < 0 {
			continue
		}
		part, old := numbered[i], stored[at]
		part.Filename = cmp.Or(part.GetFilename(), old.GetFilename())
		part.Title = cmp.Or(part.GetTitle(), old.GetTitle())
		part.DurationSeconds = cmp.Or(part.GetDurationSeconds(), old.GetDurationSeconds())
	}
	return numbered
}

// says reports whether the row gives any of the states.
func (c Import) says(states ...apiv1.State) bool {
	return slices.ContainsFunc(states, func(state apiv1.State) bool {
		return c.State == state || slices.Contains(c.OtherStates, state)
	})
}

// lockAndTrash returns whether the archive is to be locked, and in the trash.
// A state is one word, so "deleted" does not deny a lock, nor "locked" staff's removal.
func (c Import) lockAndTrash(stored State) (locked, trashed bool) {
	if c.State == apiv1.State_STATE_UNSPECIFIED {
		return stored.Locked(), stored.Trashed()
	}
	trashed = c.says(apiv1.State_STATE_DELETED)
	locked = c.says(apiv1.State_STATE_LOCKED) || trashed && (stored.Locked() || c.Reasons.Lock != "")
	return locked, trashed || locked && stored.inStaffsTrash()
}

// inStaffsTrash reports whether only staff may restore the archive. Format 1 did not record who
// deleted one. Of the archives that only imports have touched, a legacy database's may be staff's.
func (s State) inStaffsTrash() bool {
	return s.Trashed() && (s.Remover() == storedpb.Remover_REMOVER_STAFF || s.Remover() == storedpb.Remover_REMOVER_UNSPECIFIED && s.Shared())
}

// revisions returns what is to be approved, and how far the merged content has come.
func (c Import) revisions(d *Decision, to merged) (live *storedpb.Content, progress storedpb.Progress) {
	unchanged := d.Exists() && sameContent(d.Content, to.content)
	notOpen := func(state apiv1.State) bool { return state != apiv1.State_STATE_OPEN }
	switch {
	case c.says(apiv1.State_STATE_DRAFT), d.IsDraft() && c.closed() && len(c.OtherStates) == 0:
		return nil, storedpb.Progress_PROGRESS_DRAFT
	case c.State == apiv1.State_STATE_UNSPECIFIED && d.Pending().Exists() && d.Progress() != storedpb.Progress_PROGRESS_SCHEDULED:
		return d.LiveContent, d.Progress()
	case c.State == apiv1.State_STATE_UNSPECIFIED && (d.Locked() || d.Trashed()) && !unchanged:
		return d.LiveContent, storedpb.Progress_PROGRESS_IN_REVIEW
	case c.State == apiv1.State_STATE_UNSPECIFIED, c.State == apiv1.State_STATE_OPEN && !slices.ContainsFunc(c.OtherStates, notOpen):
		return to.approved(d)
	}

	live = c.liveContent(d.LiveContent)
	switch {
	case c.says(apiv1.State_STATE_REJECTED, apiv1.State_STATE_FAILED), c.closed() && c.Reasons.Reject != "":
		return live, storedpb.Progress_PROGRESS_REJECTED
	case c.says(apiv1.State_STATE_SCHEDULED) && d.Progress() == storedpb.Progress_PROGRESS_SCHEDULED && unchanged && to.publishAt == d.PublishAt():
		return live, storedpb.Progress_PROGRESS_SCHEDULED // The row approves nothing, but repeats what is stored.
	case c.says(apiv1.State_STATE_IN_REVIEW, apiv1.State_STATE_PROCESSING, apiv1.State_STATE_SCHEDULED):
		return live, storedpb.Progress_PROGRESS_IN_REVIEW
	case live != nil && sameContent(live, to.content):
		return live, storedpb.Progress_PROGRESS_NONE
	case d.Progress() == storedpb.Progress_PROGRESS_REJECTED: // A lock or the trash does not undo a verdict.
		return live, storedpb.Progress_PROGRESS_REJECTED
	default:
		return live, storedpb.Progress_PROGRESS_IN_REVIEW
	}
}

// approved does the work of revisions for content that counts as approved, and that only a schedule can hold back.
func (to merged) approved(d *Decision) (live *storedpb.Content, progress storedpb.Progress) {
	switch {
	case to.publishAt <= d.given.Now:
		return to.content, storedpb.Progress_PROGRESS_NONE
	case to.publishAt != d.PublishAt():
		return nil, storedpb.Progress_PROGRESS_SCHEDULED
	case d.Live().Exists() && sameContent(d.LiveContent, to.content): // The stored schedule was that of an edit, which the row drops.
		return to.content, storedpb.Progress_PROGRESS_NONE
	default:
		return d.LiveContent, storedpb.Progress_PROGRESS_SCHEDULED
	}
}

// closed reports whether the row's state is one that hides other states.
func (c Import) closed() bool {
	return c.State == apiv1.State_STATE_LOCKED || c.State == apiv1.State_STATE_DELETED
}

// liveContent returns the approved revision that the row brings, or nil. An export gives other states for exactly the
// closed rows. Where they do not match, a column was dropped or a state changed, and a lock may have been lost with it.
func (c Import) liveContent(stored *storedpb.Content) *storedpb.Content {
	if c.Live == nil || c.closed() != (len(c.OtherStates) > 0) {
		return nil
	}
	// The row's live revision is whole, but an export from the first release says nothing of the fields added since.
	// So one of those stays as it is stored, unless the row has it in either revision.
	values, inRow := content.Of(c.Live.Content), c.givenFields()
	live := c.Live.overWhere(stored, func(f *content.Field) bool { return !f.Added || !values.Empty(f) || inRow(f) })
	live.Parts = numberParts(c.Live.Parts, stored.GetParts(), nil)
	return live
}

// sameContent is stricter than Diff: it also compares the fields that only a newer program knows.
func sameContent(a, b *storedpb.Content) bool {
	if a.HasUnknown() || b.HasUnknown() {
		return proto.Equal(a, b)
	}
	return len(Diff(a, b)) == 0
}

// emitMerged emits an event for each text that is new, since a log entry has one text.
// The first already has the archive private, locked or in the trash, so viewers see nothing in between.
func (c Import) emitMerged(d *Decision, to merged) {
	pendingBesideLive := to.live != nil && to.progress != storedpb.Progress_PROGRESS_NONE
	if pendingBesideLive && (!d.Live().Exists() || !sameContent(d.LiveContent, to.live)) {
		d.emitImported(c.event(d, to), to.live)
	}
	row := c.event(d, to)
	row.Progress, row.PublishAt, row.KeepLive = to.progress, int64(to.publishAt), pendingBesideLive
	d.emitImported(row, to.content)

	if d.Locked() && to.reasons.Lock != d.Reasons.Lock {
		row := c.event(d, to)
		row.KeepRevisions, row.ExplainsLock = true, true
		d.emitWith(&storedpb.Event_Imported{Imported: row}, nil, to.reasons.Lock)
	}
	if d.Progress() == storedpb.Progress_PROGRESS_REJECTED && to.reasons.Reject != d.Reasons.Reject {
		row := c.event(d, to)
		row.KeepRevisions, row.ExplainsRejection = true, true
		d.emitWith(&storedpb.Event_Imported{Imported: row}, nil, to.reasons.Reject)
	}
}

// event returns an event with the facts that are not about revisions.
func (c Import) event(d *Decision, to merged) *storedpb.Imported {
	row := &storedpb.Imported{
		Mid:         int64(c.MID),
		Channel:     orStored(c, FieldChannel, c.Channel, d.Channel()),
		Private:     to.private,
		Locked:      to.locked,
		Trashed:     to.trashed,
		CreatedAt:   int64(cmp.Or(c.CreatedAt, d.CreatedAt(), c.PublishedAt)),
		PublishedAt: int64(c.PublishedAt),
		Shared:      d.Shared() || d.given.Sharing && !d.Exists() && to.progress != storedpb.Progress_PROGRESS_DRAFT,
	}
	if to.live != nil && !to.private && !to.locked && !to.trashed {
		// An old video must not look as if it came out on the day of the import.
		var scheduled eventlog.Time
		if to.progress == storedpb.Progress_PROGRESS_NONE {
			scheduled = to.publishAt
		}
		row.PublishedAt = int64(cmp.Or(c.PublishedAt, d.PublishedAt(), scheduled, c.CreatedAt))
	}
	if to.trashed {
		row.PurgeAt, row.Remover = int64(d.given.purgeAt()), storedpb.Remover_REMOVER_CREATOR
		if to.byStaff {
			row.Remover, row.TakeOver = storedpb.Remover_REMOVER_STAFF, d.Trashed()
		}
	}
	return row
}
