package salvage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// unexplainedLock is the reason of the lock on an archive that was closed, when no witness knows how.
const unexplainedLock = "Hidden after a restore: it was not public when its last changes were lost. Staff can unlock it."

// timerDelay is the longest that a running timer takes to open a scheduled archive.
const timerDelay = 2 * time.Second

// Sighting is how a witness last saw an archive.
type Sighting struct {
	AID idgen.AID
	// Version and Time are those of the archive's last change there. A witness that knows no versions
	// gives only the time up to which it had followed the shard.
	Version eventlog.Version
	Time    eventlog.Time
	State   apiv1.State // unspecified if the witness cannot tell

	Private    bool
	Locked     bool
	LockReason string
	Remover    storedpb.Remover // unspecified outside the trash
	Purged     bool
	// Unapproved means that it had no live revision, and so awaited a verdict or its PublishAt.
	Unapproved bool
	Revision   int32
	PublishAt  eventlog.Time

	// Closed means that viewers did not get it, for a reason that the witness does not know.
	Closed bool
	// Absent means that a witness which holds every archive lacks it, as it does after a purge.
	Absent bool
	// Through, from a read model, is how far the witness had followed the log.
	Through eventlog.Mark
}

// SetState sets the state, and the lock and the remover that it implies.
func (s *Sighting) SetState(state apiv1.State, lockReason string) {
	s.State, s.Locked, s.LockReason = state, state == apiv1.State_STATE_LOCKED || lockReason != "", lockReason
	if state == apiv1.State_STATE_DELETED {
		// This state would cover up a lock that has no reason, so the creator must not be able to restore the archive.
		s.Remover = storedpb.Remover_REMOVER_STAFF
	}
}

// describe says how the archive stood, without any of its text.
func (s Sighting) describe() string {
	var words []string
	switch {
	case s.Purged:
		words = []string{"purged"}
	case s.Absent:
		words = []string{"absent, as after a purge"}
	case s.Closed:
		words = []string{"not public"}
	default:
		words = []string{strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(s.State.String(), "STATE_"), "_", " "))}
	}
	if s.Locked && s.State != apiv1.State_STATE_LOCKED {
		words = append(words, "locked")
	}
	if s.Private {
		words = append(words, "private")
	}
	if s.Version != 0 {
		words = append(words, fmt.Sprintf("version %d of %s", s.Version, s.Time.Std().Format("2006-01-02T15:04:05Z")))
	}
	return strings.Join(words, ", ")
}

// change is an entry of TypeChange, with the archive before and after it.
type change struct {
	eventlog.Entry
	before, after archive.State
}

// history is an archive's changes in its shard, oldest first.
type history []change

func historyOf(entries []eventlog.Entry) (h history, err error) {
	for _, entry := range entries {
		if entry.Type != eventlog.TypeChange {
			continue
		}
		event, err := storedpb.EventOf(entry)
		if err != nil {
			return nil, err
		}
		h = append(h, change{Entry: entry, before: h.state(), after: archive.StateOf(event.GetAfter())})
	}
	return h, nil
}

func (h history) state() archive.State {
	if len(h) == 0 {
		return archive.State{}
	}
	return h[len(h)-1].after
}

// followed reports whether a change had reached the read model that the sighting is from.
// The version rules out changes of a later era. Position and time do not, since the store that was backed up may
// still be running, and have taken the model past them.
func (s Sighting) followed(c change) bool {
	return c.Position <= s.Through.Position && c.Time <= s.Time && int64(c.Version) <= (s.Through.Era+1).Floor()
}

// awaitsOnlyItsTime reports whether the timer alone keeps an archive from viewers.
func awaitsOnlyItsTime(s archive.State) bool {
	return s.Progress() == storedpb.Progress_PROGRESS_SCHEDULED && !s.Live().Exists() && !s.Private() && !s.Locked() && !s.Trashed()
}

// overdue reports whether viewers did not get an archive that its schedule should have opened.
// Either a lost change hid it, or the timers were not running.
func (h history) overdue(s Sighting) bool {
	var then archive.State
	for _, c := range h {
		if s.followed(c) {
			then = c.after
		}
	}
	return s.Closed && awaitsOnlyItsTime(then) && then.PublishAt().Add(timerDelay) < s.Time
}

// lacks reports whether the sighting shows a change that the history does not have.
func (h history) lacks(s Sighting) bool {
	switch {
	case s.Absent:
		return len(h) > 0 && !h.state().Purged() && s.followed(h[0])
	case s.Closed && s.Version == 0:
		var opening change
		for _, c := range h {
			if c.before.Shown() == 0 && c.after.Shown() != 0 {
				opening = c
			}
		}
		return h.state().Shown() != 0 && s.followed(opening)
	case s.Version == 0:
		return h.remedy(s) != archive.Reclose{}
	default:
		// A log that has lost entries and grown again can have the same version for another change, but not the same time.
		return !slices.ContainsFunc(h, func(c change) bool { return c.Version == s.Version && c.Time == s.Time })
	}
}

// actedSince reports whether somebody has made a certain kind of change after a time.
func (h history) actedSince(at eventlog.Time, kind func(before, after archive.State) bool) bool {
	return slices.ContainsFunc(h, func(c change) bool {
		return c.Time > at && c.Origin != eventlog.OriginTimer && c.Origin != eventlog.OriginRecovery && kind(c.before, c.after)
	})
}

// remedy returns what makes the archive no more public than the witness saw it, or the zero value if it is not.
// Whatever somebody has decided since the sighting stands.
func (h history) remedy(s Sighting) (r archive.Reclose) {
	now := h.state()
	if !now.Exists() || now.Purged() {
		return r
	}
	var (
		touched    = h.actedSince(s.Time, func(_, _ archive.State) bool { return true })
		lockSet    = h.actedSince(s.Time, func(a, b archive.State) bool { return a.Locked() != b.Locked() || a.LockReason() != b.LockReason() })
		privacySet = h.actedSince(s.Time, func(a, b archive.State) bool { return a.Private() != b.Private() })
		restored   = h.actedSince(s.Time, func(a, b archive.State) bool { return a.Trashed() && !b.Trashed() })
		opened     = h.actedSince(s.Time, func(a, b archive.State) bool { return a.Shown() == 0 && b.Shown() != 0 })
		approved   = h.actedSince(s.Time, func(a, b archive.State) bool {
			return a.Live() != b.Live() || a.PublishAt() != b.PublishAt() || a.Progress() != b.Progress() && b.Progress() == storedpb.Progress_PROGRESS_SCHEDULED
		})
	)
	r.Private = s.Private && !now.Private() && !privacySet

	if now.Pending().Exists() && s.PublishAt > now.PublishAt() && !approved {
		r.PublishAt = s.PublishAt
	}
	var (
		scheduled    = now.Progress() == storedpb.Progress_PROGRESS_SCHEDULED
		sameSchedule = s.Revision == now.Pending().Number && s.PublishAt != 0 && s.State != apiv1.State_STATE_REJECTED
		unapproved   = s.Unapproved && (now.Live().Exists() || scheduled && !sameSchedule)
		overdue      = s.Closed && awaitsOnlyItsTime(now) && now.PublishAt() <= s.Time
		wouldOpen    = (unapproved || overdue) && !approved
	)
	switch {
	case lockSet:
	case s.Locked && (!now.Locked() || s.LockReason != ""):
		r.Lock, r.LockReason = true, s.LockReason
	case (wouldOpen || s.Closed && now.Shown() != 0 && !opened) && !now.Locked():
		r.Lock, r.LockReason = true, unexplainedLock
	}

	// Only the record of a purge repeats one, and only if the archive has not been used since. Otherwise staff decide.
	// What the trash's timer purged is left to that timer, since the restore may be meant to rescue it.
	expired := now.PurgeAt() != 0 && now.PurgeAt() <= s.Time
	r.Purge = s.Purged && !touched && !expired
	remover := s.Remover
	if s.Purged || s.Absent {
		remover = storedpb.Remover_REMOVER_STAFF
	}
	if r.Purge || !restored && (!now.Trashed() || remover == storedpb.Remover_REMOVER_STAFF && now.Remover() != remover) {
		r.Remover, r.Keep = remover, s.Purged || s.Absent
	}
	if r != (archive.Reclose{}) {
		r.Version = now.Version()
	}
	return r
}

// describeRemedy says what a Reclose does, or nothing for the zero value.
func describeRemedy(r archive.Reclose) string {
	if r.Purge {
		return "purged again"
	}
	var done []string
	if r.Private {
		done = append(done, "made private")
	}
	if r.PublishAt != 0 {
		done = append(done, "postponed")
	}
	if r.Lock {
		done = append(done, "locked")
	}
	if r.Remover != storedpb.Remover_REMOVER_UNSPECIFIED {
		done = append(done, "put in the trash")
	}
	return strings.Join(done, ", ")
}
