package archive

import (
	"cmp"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Evolve returns s after the change that the entry holds. It reads only the
// change, never the facts recorded beside it, so a replay can check those.
func Evolve(s State, at eventlog.Entry, change storedpb.Change) State {
	return s.With(func(f *storedpb.Facts) {
		f.Version, f.UpdatedAt = int64(at.Version), int64(at.Time)
		apply(f, at, change)

		_, imported := change.(*storedpb.Event_Imported)
		_, released := change.(*storedpb.Event_Released) // An imported schedule that comes due is no work done here.
		f.Pristine = (imported || released) && (s.Pristine() || !s.Exists())

		shown := StateOf(f).Shown()
		if shown != 0 && f.PublishedAt == 0 {
			f.PublishedAt = int64(at.Time)
		}
		if shown != s.Shown() || imported && shown != 0 {
			f.ShownVersion = f.Version
		}
	})
}

func apply(f *storedpb.Facts, at eventlog.Entry, change storedpb.Change) {
	switch c := change.(type) {
	case *storedpb.Event_Drafted:
		f.Mid, f.Channel, f.CreatedAt = c.Drafted.GetMid(), c.Drafted.GetChannel(), int64(at.Time)
		f.Private, f.PublishAt = c.Drafted.GetPrivate(), c.Drafted.GetPublishAt()
		f.Draft, f.Shareable = true, c.Drafted.GetShareable()
		revise(f, at, false)
	case *storedpb.Event_Produced:
		if c.Produced.GetOnePart() {
			f.ProducedParts = append(f.ProducedParts, int64(at.Position))
		} else {
			f.PendingText, f.ProducedParts = int64(at.Position), nil
		}
	case *storedpb.Event_Submitted:
		if f.Draft { // Its content is unchanged, and so keeps its number.
			f.LastRevision, f.Draft, f.Shareable = f.LastRevision-1, false, false
		}
		f.Mid, f.Channel, f.CreatedAt = c.Submitted.GetMid(), c.Submitted.GetChannel(), int64(at.Time)
		f.Private, f.PublishAt = c.Submitted.GetPrivate(), c.Submitted.GetPublishAt()
		f.FirstCategoryId, f.Shared = c.Submitted.GetCategoryId(), c.Submitted.GetShared()
		revise(f, at, c.Submitted.GetProcessing())
	case *storedpb.Event_Imported:
		adopt(f, at, c.Imported)
	case *storedpb.Event_Edited:
		revise(f, at, c.Edited.GetProcessing())
	case *storedpb.Event_EditDiscarded:
		dropPending(f)
	case *storedpb.Event_Approved:
		if !c.Approved.GetProcessing() {
			finishProduction(f, at.Time)
		} else if f.Progress == storedpb.Progress_PROGRESS_IN_REVIEW {
			f.Progress = storedpb.Progress_PROGRESS_PROCESSING
		}
	case *storedpb.Event_Progressed:
		f.Progress, f.Failure = c.Progressed.GetProgress(), c.Progressed.GetFailure()
		if f.Progress == storedpb.Progress_PROGRESS_SCHEDULED {
			finishProduction(f, at.Time)
		}
	case *storedpb.Event_Rejected:
		f.Progress, f.Failure = storedpb.Progress_PROGRESS_REJECTED, nil
		f.RejectReason = reasonOf(at, c.Rejected.GetExplained())
	case *storedpb.Event_Released:
		goLive(f)
	case *storedpb.Event_Rescheduled:
		f.PublishAt = c.Rescheduled.GetPublishAt()
		if c.Rescheduled.GetWithdraws() {
			withdraw(f)
		}
	case *storedpb.Event_VisibilityChanged:
		f.Private = c.VisibilityChanged.GetPrivate()
	case *storedpb.Event_Locked:
		f.Locked, f.LockReason = true, reasonOf(at, c.Locked.GetExplained())
	case *storedpb.Event_Unlocked:
		unlock(f)
	case *storedpb.Event_Deleted:
		f.TrashedAt, f.PurgeAt, f.Remover = cmp.Or(f.TrashedAt, int64(at.Time)), c.Deleted.GetPurgeAt(), c.Deleted.GetRemover()
	case *storedpb.Event_Restored:
		leaveTrash(f)
	case *storedpb.Event_Purged:
		dropPending(f)
		dropLive(f)
		f.Purged, f.PurgeAt, f.LockReason = true, 0, 0
	}
}

// reasonOf returns the position of an entry's text, if that is a reason.
func reasonOf(at eventlog.Entry, explained bool) int64 {
	if explained {
		return int64(at.Position)
	}
	return 0
}

// revise makes the entry's text the pending revision. The number of a discarded revision is not used again.
func revise(f *storedpb.Facts, at eventlog.Entry, processing bool) {
	f.LastRevision++
	f.PendingRevision, f.PendingText, f.RevisedAt = f.LastRevision, int64(at.Position), int64(at.Time)
	f.Progress, f.RejectReason, f.Failure = storedpb.Progress_PROGRESS_IN_REVIEW, 0, nil
	if f.Draft {
		f.Progress = storedpb.Progress_PROGRESS_DRAFT
	} else if processing {
		f.Progress = storedpb.Progress_PROGRESS_PROCESSING
	}
}

// finishProduction makes the pending revision live, unless its schedule still holds it.
func finishProduction(f *storedpb.Facts, now eventlog.Time) {
	f.Progress = storedpb.Progress_PROGRESS_SCHEDULED
	f.Scheduled = f.Scheduled || f.PublishAt != 0 && f.LiveRevision == 0
	if f.PublishAt <= int64(now) {
		goLive(f)
	}
}

func goLive(f *storedpb.Facts) {
	f.LiveRevision, f.LiveText = f.PendingRevision, f.PendingText
	dropPending(f)
}

// withdraw is the reverse of goLive. A revision that is pending already stays so.
func withdraw(f *storedpb.Facts) {
	if f.PendingRevision == 0 {
		f.PendingRevision, f.PendingText, f.Progress = f.LiveRevision, f.LiveText, storedpb.Progress_PROGRESS_SCHEDULED
	}
	f.Scheduled = true
	dropLive(f)
}

func dropPending(f *storedpb.Facts) {
	f.PendingRevision, f.PendingText, f.PublishAt = 0, 0, 0
	f.Progress, f.RejectReason, f.Failure = storedpb.Progress_PROGRESS_NONE, 0, nil
}

func dropLive(f *storedpb.Facts) { f.LiveRevision, f.LiveText = 0, 0 }

func unlock(f *storedpb.Facts) { f.Locked, f.LockReason = false, 0 }

func leaveTrash(f *storedpb.Facts) {
	f.TrashedAt, f.PurgeAt, f.Remover = 0, 0, storedpb.Remover_REMOVER_UNSPECIFIED
}

// revisedBy reports whether an imported row brings a new revision.
func (s State) revisedBy(row *storedpb.Imported) bool {
	return len(row.GetFields()) > 0 || row.GetKeepLive() && !s.Pending().Exists()
}

// adopt applies an imported row. The row's content is either live or pending,
// and no earlier revision stays in view beside it unless the row says so.
func adopt(f *storedpb.Facts, at eventlog.Entry, row *storedpb.Imported) {
	if StateOf(f).revisedBy(row) {
		revise(f, at, false)
	}
	if !row.GetKeepRevisions() {
		f.Draft = row.GetProgress() == storedpb.Progress_PROGRESS_DRAFT
		working := StateOf(f).Working()
		f.PendingRevision, f.PendingText = working.Number, int64(working.Text)
		f.Progress, f.PublishAt, f.Failure = row.GetProgress(), row.GetPublishAt(), nil
		if !row.GetKeepLive() {
			dropLive(f)
		}
	}
	if row.GetExplainsLock() {
		f.LockReason = int64(at.Position)
	}
	if row.GetExplainsRejection() {
		f.RejectReason = int64(at.Position)
	}
	if f.Progress == storedpb.Progress_PROGRESS_NONE && f.PendingRevision != 0 {
		goLive(f)
	}
	if f.Progress != storedpb.Progress_PROGRESS_REJECTED {
		f.RejectReason = 0
	}
	if !row.GetLocked() {
		f.LockReason = 0
	}
	f.Mid, f.Channel, f.Shared, f.Imported = row.GetMid(), row.GetChannel(), row.GetShared(), true
	f.Private, f.Locked = row.GetPrivate(), row.GetLocked()
	f.PublishedAt = cmp.Or(row.GetPublishedAt(), f.PublishedAt)
	f.CreatedAt = cmp.Or(row.GetCreatedAt(), f.CreatedAt, int64(at.Time))
	switch {
	case !row.GetTrashed():
		leaveTrash(f)
	case f.TrashedAt == 0:
		f.TrashedAt, f.PurgeAt, f.Remover = int64(at.Time), row.GetPurgeAt(), row.GetRemover()
	case row.GetTakeOver():
		f.Remover = storedpb.Remover_REMOVER_STAFF
	}
}
