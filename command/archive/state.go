// Package archive is the life of one archive, as pure functions.
//
// Decide turns a Command into events, and Evolve folds an event into the State.
// Neither reads a clock, makes an id or touches a store. An archive holds
// independent facts (its live revision, its pending one, and whether it is
// private, locked or trashed), so no change to one can undo another.
package archive

import (
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Revision is one numbered state of the content. The zero value is none.
type Revision struct {
	Number int32
	Text   eventlog.Position
}

// Exists reports whether r is a revision.
func (r Revision) Exists() bool { return r.Number != 0 }

// State is an archive without its texts, which it names by log position. It is a typed view of
// the stored facts, which are never changed in place. The zero value is an archive that does not exist.
type State struct {
	_     [0]func() // forbids ==, which would compare pointers
	facts *storedpb.Facts
}

// StateOf returns the state with these facts, which the caller must not change afterwards.
func StateOf(facts *storedpb.Facts) State { return State{facts: facts} }

// Facts returns the stored facts, which the caller must not change.
func (s State) Facts() *storedpb.Facts { return s.facts }

// With returns the state after a change to a clone of its facts. The clone keeps any fact that only a newer program knows.
func (s State) With(change func(*storedpb.Facts)) State {
	facts := storedpb.Clone(s.facts)
	change(facts)
	return StateOf(facts)
}

// Equal reports whether two states have the same facts.
func (s State) Equal(other State) bool { return proto.Equal(s.facts, other.facts) }

// MID returns the creator.
func (s State) MID() idgen.MID { return idgen.MID(s.facts.GetMid()) }

// Channel returns where the archive was submitted.
func (s State) Channel() string { return s.facts.GetChannel() }

// Version returns the version of the last change.
func (s State) Version() eventlog.Version { return eventlog.Version(s.facts.GetVersion()) }

// ShownVersion returns the version at which what viewers see last changed.
func (s State) ShownVersion() eventlog.Version { return eventlog.Version(s.facts.GetShownVersion()) }

// Progress returns how far the pending revision has come.
func (s State) Progress() storedpb.Progress { return s.facts.GetProgress() }

// Private reports whether the creator hides the archive.
func (s State) Private() bool { return s.facts.GetPrivate() }

// Locked reports whether staff hide the archive.
func (s State) Locked() bool { return s.facts.GetLocked() }

// Remover returns who put the archive in the trash.
func (s State) Remover() storedpb.Remover { return s.facts.GetRemover() }

// Purged reports whether the archive was erased. It keeps its aid, names no texts and is absent to everyone.
func (s State) Purged() bool { return s.facts.GetPurged() }

// IsDraft reports whether the archive was never submitted.
func (s State) IsDraft() bool { return s.facts.GetDraft() }

// Pristine reports whether nothing but imports and their schedules has touched the archive.
func (s State) Pristine() bool { return s.facts.GetPristine() }

// Shared reports whether a legacy database holds the archive too.
func (s State) Shared() bool { return s.facts.GetShared() }

// CreatedAt returns when the archive was made, here or elsewhere.
func (s State) CreatedAt() eventlog.Time { return eventlog.Time(s.facts.GetCreatedAt()) }

// UpdatedAt returns the time of the last change.
func (s State) UpdatedAt() eventlog.Time { return eventlog.Time(s.facts.GetUpdatedAt()) }

// PublishedAt returns when viewers could first see the archive.
func (s State) PublishedAt() eventlog.Time { return eventlog.Time(s.facts.GetPublishedAt()) }

// PublishAt returns the time before which the pending revision does not go live.
func (s State) PublishAt() eventlog.Time { return eventlog.Time(s.facts.GetPublishAt()) }

// PurgeAt returns when the trash purges the archive, or zero for never.
func (s State) PurgeAt() eventlog.Time { return eventlog.Time(s.facts.GetPurgeAt()) }

// RejectReason returns where the reason for the rejection is, or zero.
func (s State) RejectReason() eventlog.Position { return eventlog.Position(s.facts.GetRejectReason()) }

// LockReason returns where the reason for the lock is, or zero.
func (s State) LockReason() eventlog.Position { return eventlog.Position(s.facts.GetLockReason()) }

// FailureReason returns where the message of the task that failed the pending revision is, or zero.
func (s State) FailureReason() eventlog.Position {
	return eventlog.Position(s.facts.GetFailure().GetMessage())
}

// Live returns the approved revision.
func (s State) Live() Revision {
	return Revision{Number: s.facts.GetLiveRevision(), Text: eventlog.Position(s.facts.GetLiveText())}
}

// Pending returns the revision that is on its way to replace the live one.
func (s State) Pending() Revision {
	return Revision{Number: s.facts.GetPendingRevision(), Text: eventlog.Position(s.facts.GetPendingText())}
}

// Exists reports whether the archive was ever created.
func (s State) Exists() bool { return s.Version() != 0 }

// Trashed reports whether the archive is in the trash.
func (s State) Trashed() bool { return s.facts.GetTrashedAt() != 0 }

// Working returns the revision that the creator sees and edits.
func (s State) Working() Revision {
	if s.Pending().Exists() {
		return s.Pending()
	}
	return s.Live()
}

// Shown returns the text that viewers see, or zero if they see none.
func (s State) Shown() eventlog.Position {
	if s.Private() || s.Locked() || s.Trashed() {
		return 0
	}
	return s.Live().Text
}

// Due returns when the archive next needs a Wake, or zero for never.
func (s State) Due() eventlog.Time {
	if s.Progress() == storedpb.Progress_PROGRESS_SCHEDULED {
		return eventlog.Earliest(s.PublishAt(), s.PurgeAt())
	}
	return s.PurgeAt()
}

// Texts returns the positions of the texts that Load needs.
func (s State) Texts() []eventlog.Position {
	var texts []eventlog.Position
	for _, text := range [...]eventlog.Position{s.Live().Text, s.Pending().Text, s.RejectReason(), s.LockReason(), s.FailureReason()} {
		if text != 0 {
			texts = append(texts, text)
		}
	}
	for _, text := range s.facts.GetProducedParts() {
		texts = append(texts, eventlog.Position(text))
	}
	return texts
}

// Status sums the facts up in the one word that the API calls the state.
func (s State) Status() apiv1.State {
	switch {
	case s.Trashed():
		return apiv1.State_STATE_DELETED
	case s.Locked():
		return apiv1.State_STATE_LOCKED
	case s.IsDraft():
		return apiv1.State_STATE_DRAFT
	case s.Progress() == storedpb.Progress_PROGRESS_REJECTED:
		return apiv1.State_STATE_REJECTED
	case s.Progress() == storedpb.Progress_PROGRESS_FAILED:
		return apiv1.State_STATE_FAILED
	case s.Progress() == storedpb.Progress_PROGRESS_PROCESSING:
		return apiv1.State_STATE_PROCESSING
	case s.Progress() == storedpb.Progress_PROGRESS_SCHEDULED:
		return apiv1.State_STATE_SCHEDULED
	case s.Pending().Exists():
		return apiv1.State_STATE_IN_REVIEW
	default:
		return apiv1.State_STATE_OPEN
	}
}

// TabOf returns the tab of the creator's list that holds archives in a state.
func TabOf(state apiv1.State) apiv1.Tab {
	switch state {
	case apiv1.State_STATE_DELETED:
		return apiv1.Tab_TAB_TRASH
	case apiv1.State_STATE_LOCKED, apiv1.State_STATE_REJECTED, apiv1.State_STATE_FAILED:
		return apiv1.Tab_TAB_FAILED
	case apiv1.State_STATE_DRAFT:
		return apiv1.Tab_TAB_DRAFT
	case apiv1.State_STATE_OPEN:
		return apiv1.Tab_TAB_PUBLISHED
	default:
		return apiv1.Tab_TAB_IN_PROGRESS
	}
}
