package archive

import (
	"cmp"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Evolve returns s after the change that the entry holds. It reads only the
// change, never the facts recorded beside it, so a replay can check those.
func Evolve(s State, at eventlog.Entry, change storedpb.Change) State {
	shown, pristine, imported := s.Shown(), s.Pristine || !s.Exists(), false
	s.Version, s.UpdatedAt, s.Pristine = at.Version, at.Time, false

	switch c := change.(type) {
	case *storedpb.Event_Submitted:
		s.MID, s.Channel, s.CreatedAt = idgen.MID(c.Submitted.GetMid()), c.Submitted.GetChannel(), at.Time
		s.Private, s.PublishAt = c.Submitted.GetPrivate(), eventlog.Time(c.Submitted.GetPublishAt())
		s.FirstCategory, s.Shared = c.Submitted.GetCategoryId(), c.Submitted.GetShared()
		s.revise(at, c.Submitted.GetProcessing())
	case *storedpb.Event_Imported:
		s.adopt(at, c.Imported)
		s.Pristine, imported = pristine, true
	case *storedpb.Event_Edited:
		s.revise(at, c.Edited.GetProcessing())
	case *storedpb.Event_EditDiscarded:
		s.dropPending()
	case *storedpb.Event_Approved:
		if !c.Approved.GetProcessing() {
			s.finish(at.Time)
		} else if s.Progress == storedpb.Progress_PROGRESS_IN_REVIEW {
			s.Progress = storedpb.Progress_PROGRESS_PROCESSING
		}
	case *storedpb.Event_Progressed:
		s.Progress, s.Failure = c.Progressed.GetProgress(), failureOf(c.Progressed.GetFailure())
		if s.Progress == storedpb.Progress_PROGRESS_SCHEDULED {
			s.finish(at.Time)
		}
	case *storedpb.Event_Rejected:
		s.Progress, s.RejectReason = storedpb.Progress_PROGRESS_REJECTED, reasonOf(at, c.Rejected.GetExplained())
		s.Failure = Failure{}
	case *storedpb.Event_Released:
		s.goLive()
		s.Pristine = pristine // An imported schedule that comes due is no work done here.
	case *storedpb.Event_Rescheduled:
		s.PublishAt = eventlog.Time(c.Rescheduled.GetPublishAt())
	case *storedpb.Event_VisibilityChanged:
		s.Private = c.VisibilityChanged.GetPrivate()
	case *storedpb.Event_Locked:
		s.Locked, s.LockReason = true, reasonOf(at, c.Locked.GetExplained())
	case *storedpb.Event_Unlocked:
		s.Locked, s.LockReason = false, 0
	case *storedpb.Event_Deleted:
		s.TrashedAt, s.PurgeAt, s.Remover = cmp.Or(s.TrashedAt, at.Time), eventlog.Time(c.Deleted.GetPurgeAt()), c.Deleted.GetRemover()
	case *storedpb.Event_Restored:
		s.leaveTrash()
	case *storedpb.Event_Purged:
		s.dropPending()
		s.Purged, s.PurgeAt, s.Live, s.LockReason = true, 0, Revision{}, 0
	}

	if s.Shown() != 0 && s.PublishedAt == 0 {
		s.PublishedAt = at.Time
	}
	if s.Shown() != shown || imported && shown != 0 {
		s.ShownVersion = s.Version
	}
	return s
}

func reasonOf(at eventlog.Entry, explained bool) eventlog.Position {
	if explained {
		return at.Position
	}
	return 0
}

func (s *State) revise(at eventlog.Entry, processing bool) {
	s.LastRevision++
	s.Pending, s.RevisedAt = Revision{Number: s.LastRevision, Text: at.Position}, at.Time
	s.Progress, s.RejectReason, s.Failure = storedpb.Progress_PROGRESS_IN_REVIEW, 0, Failure{}
	if processing {
		s.Progress = storedpb.Progress_PROGRESS_PROCESSING
	}
}

// finish ends the pending revision's production. Only its schedule can still hold it.
func (s *State) finish(now eventlog.Time) {
	s.Progress = storedpb.Progress_PROGRESS_SCHEDULED
	s.Scheduled = s.Scheduled || s.PublishAt != 0 && !s.Live.Exists()
	if s.PublishAt <= now {
		s.goLive()
	}
}

func (s *State) leaveTrash() {
	s.TrashedAt, s.PurgeAt, s.Remover = 0, 0, storedpb.Remover_REMOVER_UNSPECIFIED
}

func (s *State) goLive() {
	s.Live = s.Pending
	s.dropPending()
}

func (s *State) dropPending() {
	s.Pending, s.Progress, s.RejectReason, s.PublishAt = Revision{}, storedpb.Progress_PROGRESS_NONE, 0, 0
	s.Failure = Failure{}
}

// revisedBy reports whether an imported row brings a new revision.
func (s State) revisedBy(row *storedpb.Imported) bool {
	return len(row.GetFields()) > 0 || row.GetKeepLive() && !s.Pending.Exists()
}

// adopt gives s the standing of an imported row. The row's content is either live
// or pending, and no earlier revision stays in view beside it unless the row says so.
func (s *State) adopt(at eventlog.Entry, row *storedpb.Imported) {
	if s.revisedBy(row) {
		s.revise(at, false)
	}
	if !row.GetKeepRevisions() {
		s.Pending, s.Failure = s.Working(), Failure{}
		s.Progress, s.PublishAt = row.GetProgress(), eventlog.Time(row.GetPublishAt())
		if !row.GetKeepLive() {
			s.Live = Revision{}
		}
	}
	if row.GetExplainsLock() {
		s.LockReason = at.Position
	}
	if row.GetExplainsRejection() {
		s.RejectReason = at.Position
	}
	if s.Progress == storedpb.Progress_PROGRESS_NONE && s.Pending.Exists() {
		s.goLive()
	}
	if s.Progress != storedpb.Progress_PROGRESS_REJECTED {
		s.RejectReason = 0
	}
	if !row.GetLocked() {
		s.LockReason = 0
	}

	s.MID, s.Channel, s.Shared, s.Imported = idgen.MID(row.GetMid()), row.GetChannel(), row.GetShared(), true
	s.Private, s.Locked = row.GetPrivate(), row.GetLocked()
	s.PublishedAt = cmp.Or(eventlog.Time(row.GetPublishedAt()), s.PublishedAt)
	s.CreatedAt = cmp.Or(eventlog.Time(row.GetCreatedAt()), s.CreatedAt, at.Time)
	switch {
	case !row.GetTrashed():
		s.leaveTrash()
	case !s.Trashed():
		s.TrashedAt, s.PurgeAt, s.Remover = at.Time, eventlog.Time(row.GetPurgeAt()), row.GetRemover()
	case row.GetTakeOver():
		s.Remover = storedpb.Remover_REMOVER_STAFF
	}
}
