// Package archive is the life of one archive, as pure functions.
//
// Decide turns a Command into events, and Evolve folds an event into the State.
// Neither reads a clock, makes an id or touches a store. An archive holds
// independent facts (its live revision, its pending one, and whether it is
// private, locked or trashed), so no change to one can undo another.
package archive

import (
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

// State is an archive without its texts, which it names by log position. It is
// comparable, and the zero value is an archive that does not exist.
type State struct {
	MID     idgen.MID
	Channel string
	Version eventlog.Version

	LastRevision int32             // the highest number given; a discarded one is not reused
	Live         Revision          // approved
	Pending      Revision          // on its way to replace Live
	Progress     storedpb.Progress // of Pending
	Failure      Failure           // while Progress is failed
	RevisedAt    eventlog.Time     // when the last revision was made

	Private   bool
	Locked    bool
	TrashedAt eventlog.Time
	Remover   storedpb.Remover
	PurgeAt   eventlog.Time // when the trash purges it; zero for never
	Purged    bool          // it keeps its aid, names no texts and is absent to everyone
	Pristine  bool          // nothing but imports and their schedules has touched it
	Shared    bool          // a legacy database holds it too

	// What the statistics of first openings group by, and leave out.
	FirstCategory int32 // of the submit
	Imported      bool
	Scheduled     bool // its first revision to be produced had a time to open

	CreatedAt   eventlog.Time
	UpdatedAt   eventlog.Time
	PublishedAt eventlog.Time // when viewers could first see it
	PublishAt   eventlog.Time // Pending goes live no sooner

	RejectReason eventlog.Position
	LockReason   eventlog.Position
	ShownVersion eventlog.Version // when what viewers see last changed
}

// Exists reports whether the archive was ever created.
func (s State) Exists() bool { return s.Version != 0 }

// Trashed reports whether the archive is in the trash.
func (s State) Trashed() bool { return s.TrashedAt != 0 }

// Working returns the revision that the creator sees and edits.
func (s State) Working() Revision {
	if s.Pending.Exists() {
		return s.Pending
	}
	return s.Live
}

// Shown returns the text that viewers see, or zero if they see none.
func (s State) Shown() eventlog.Position {
	if s.Private || s.Locked || s.Trashed() {
		return 0
	}
	return s.Live.Text
}

// Due returns when the archive next needs a Wake, or zero for never.
func (s State) Due() eventlog.Time {
	if s.Progress == storedpb.Progress_PROGRESS_SCHEDULED {
		return eventlog.Earliest(s.PublishAt, s.PurgeAt)
	}
	return s.PurgeAt
}

// Texts returns the positions of the texts that Load needs.
func (s State) Texts() []eventlog.Position {
	var texts []eventlog.Position
	for _, text := range [...]eventlog.Position{s.Live.Text, s.Pending.Text, s.RejectReason, s.LockReason, s.Failure.Message} {
		if text != 0 {
			texts = append(texts, text)
		}
	}
	return texts
}

// Status sums the facts up in the one word that the API calls the state.
func (s State) Status() apiv1.State {
	switch {
	case s.Trashed():
		return apiv1.State_STATE_DELETED
	case s.Locked:
		return apiv1.State_STATE_LOCKED
	case s.Progress == storedpb.Progress_PROGRESS_REJECTED:
		return apiv1.State_STATE_REJECTED
	case s.Progress == storedpb.Progress_PROGRESS_FAILED:
		return apiv1.State_STATE_FAILED
	case s.Progress == storedpb.Progress_PROGRESS_PROCESSING:
		return apiv1.State_STATE_PROCESSING
	case s.Progress == storedpb.Progress_PROGRESS_SCHEDULED:
		return apiv1.State_STATE_SCHEDULED
	case s.Pending.Exists():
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
	case apiv1.State_STATE_OPEN:
		return apiv1.Tab_TAB_PUBLISHED
	default:
		return apiv1.Tab_TAB_IN_PROGRESS
	}
}
