// Package upload is the life of one upload, as pure functions.
//
// An upload and an archive may be on different shards, and no transaction spans two. So an archive claims an upload
// before it names it, and whether the file may go is decided here alone: only an upload with no claim can end, and one that
// has ended refuses every claim. A claim whose archive then failed to commit is found out later, and released.
package upload

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/media"
)

// Kind is the uploads' kind of stream.
var Kind = decider.Kind[media.ID, *State]{
	Kind:     eventlog.Kind[media.ID]{Number: 1, Name: "upload", MaxID: media.MaxID},
	Decode:   decode,
	NotFound: ErrNotFound,
}

// State is one upload. It is a typed view of the stored message, which is never changed in place.
type State struct {
	ID     media.ID
	stored *storedpb.Upload // nil if it does not exist
}

func decode(id media.ID, snapshot eventlog.Snapshot) (*State, error) {
	s := &State{ID: id, stored: new(storedpb.Upload)}
	if err := proto.Unmarshal(snapshot.State, s.stored); err != nil {
		return nil, fmt.Errorf("decode the snapshot of %v: %w", id, err)
	}
	return s, nil
}

// Version returns the version of the last change, or zero if the upload does not exist.
func (s *State) Version() eventlog.Version { return eventlog.Version(s.stored.GetVersion()) }

// Present reports whether the upload has begun, and has not ended.
func (s *State) Present() bool { return s.Version() != 0 && !s.Ended() }

// Wanted reports whether it is present, and its sender has not cancelled it.
func (s *State) Wanted() bool { return s.Present() && !s.stored.GetCancelled() }

// Finished reports whether all of its bytes are stored.
func (s *State) Finished() bool { return s.stored.GetFinishedAt() != 0 }

// Ended reports whether it has expired, was cancelled or has lost its last archive.
func (s *State) Ended() bool { return s.stored.GetEndedAt() != 0 }

// Removed reports whether its bytes have been deleted since.
func (s *State) Removed() bool { return s.stored.GetRemoved() }

// Sender returns who began it.
func (s *State) Sender() Sender {
	return Sender{MID: idgen.MID(s.stored.GetMid()), OutputOf: idgen.AID(s.stored.GetOutputOf())}
}

// MayLackClaim reports whether any shard has lost history since the upload began, given its own shard's era and the latest of all.
// Its own may have lost a claim, and another may have brought back an archive whose claim was dropped.
func (s *State) MayLackClaim(own, latest eventlog.Era) bool {
	// An era's number is at least the time of its loss, in ticks, so it can be compared with the upload's start.
	began := idgen.TickAt(eventlog.Time(s.stored.GetStartedAt()).Std().Add(-clockMargin))
	return own != eventlog.Era(s.stored.GetEra()) || latest > eventlog.Era(began)
}

// Object returns it as the media store knows it.
func (s *State) Object() media.Object {
	return media.Object{ID: s.ID, Size: s.stored.GetSize(), Handle: media.Handle(s.stored.GetHandle())}
}

// File returns it as an archive stores it.
func (s *State) File() *storedpb.File {
	return &storedpb.File{Upload: int64(s.ID), MimeType: s.stored.GetMimeType(), StartedAt: s.stored.GetStartedAt(), FinishedAt: s.stored.GetFinishedAt()}
}

// Unattached reports whether it counts against its creator's allowance.
func (s *State) Unattached() bool {
	return s.Wanted() && len(s.stored.GetClaims()) == 0 && s.stored.GetOutputOf() == 0
}

// Expired reports whether its time is up, and nothing claims it.
func (s *State) Expired(now eventlog.Time) bool {
	return s.Present() && len(s.stored.GetClaims()) == 0 && eventlog.Time(s.stored.GetExpiresAt()) <= now
}

// Claimants returns the archives that claim it.
func (s *State) Claimants() (aids []idgen.AID) {
	for _, claim := range s.stored.GetClaims() {
		aids = append(aids, idgen.AID(claim.GetAid()))
	}
	return aids
}

func (s *State) claimOf(aid idgen.AID) *storedpb.UploadClaim {
	for _, claim := range s.stored.GetClaims() {
		if claim.GetAid() == int64(aid) {
			return claim
		}
	}
	return nil
}

// ClaimedUntil returns the time by which an archive must have committed the change that names the upload.
func (s *State) ClaimedUntil(aid idgen.AID) eventlog.Time {
	switch claim := s.claimOf(aid); {
	case claim == nil:
		return 0
	case claim.GetConfirmed():
		return math.MaxInt64
	default:
		return eventlog.Time(claim.GetClaimedAt()).Add(claimLife)
	}
}

// Doubtful returns the archives whose claims are not confirmed, and can no longer be used.
func (s *State) Doubtful(now eventlog.Time) (aids []idgen.AID) {
	for _, claim := range s.stored.GetClaims() {
		if due := checkAt(claim); due != 0 && due <= now {
			aids = append(aids, idgen.AID(claim.GetAid()))
		}
	}
	return aids
}

func checkAt(claim *storedpb.UploadClaim) eventlog.Time {
	if claim.GetConfirmed() {
		return 0
	}
	return eventlog.Time(claim.GetClaimedAt()).Add(claimLife + clockMargin)
}

// due returns when the sweeper next has work on the upload, or zero for never.
func (s *State) due() (due eventlog.Time) {
	switch {
	case s.Removed():
	case s.Ended():
		due = eventlog.Time(s.stored.GetEndedAt())
	case len(s.stored.GetClaims()) == 0:
		due = eventlog.Time(s.stored.GetExpiresAt())
	default:
		for _, claim := range s.stored.GetClaims() {
			due = eventlog.Earliest(due, checkAt(claim))
		}
	}
	return due
}

// Snapshot implements decider.State. Only unattached uploads are indexed by their owner, so that adding them up is quick.
func (s *State) Snapshot() decider.Snapshot {
	snapshot := decider.Snapshot{State: s.stored, Due: s.due()}
	if s.Unattached() {
		snapshot.Owner = s.Sender().MID
	}
	return snapshot
}

// Queues implements decider.State.
func (*State) Queues() []eventlog.Queue { return nil }

// LoadTexts implements decider.State. An upload has none: even the name that its sender gave the file is not kept.
func (*State) LoadTexts(eventlog.Texts) error { return nil }

// Erased implements decider.State.
func (*State) Erased() bool { return false }

// TextCheck implements decider.State.
func (*State) TextCheck(eventlog.Position) func([]byte) error { return nil }

// Replay implements decider.State.
func (s *State) Replay(entry eventlog.Entry) error {
	var event storedpb.UploadEvent
	if err := proto.Unmarshal(entry.Payload, &event); err != nil {
		return fmt.Errorf("decode the event at position %d: %w", entry.Position, err)
	}
	return s.evolve(entry.Version, entry.Time, &event)
}

func (s *State) evolve(version eventlog.Version, at eventlog.Time, event *storedpb.UploadEvent) error {
	u := storedpb.Clone(cmp.Or(event.GetBegun(), s.stored))
	u.Version, u.ExpiresAt = int64(version), cmp.Or(event.GetExpiresAt(), u.GetExpiresAt())
	u.Claims = slices.DeleteFunc(u.Claims, func(claim *storedpb.UploadClaim) bool { return claim.GetAid() == event.GetAid() })
	switch event.GetChange() {
	case storedpb.UploadChange_UPLOAD_CHANGE_BEGUN:
		u.StartedAt = int64(at)
	case storedpb.UploadChange_UPLOAD_CHANGE_FINISHED:
		u.FinishedAt, u.MimeType = int64(at), event.GetMimeType()
	case storedpb.UploadChange_UPLOAD_CHANGE_CLAIMED:
		u.Claims = append(u.Claims, &storedpb.UploadClaim{Aid: event.GetAid(), ClaimedAt: int64(at)})
	case storedpb.UploadChange_UPLOAD_CHANGE_CONFIRMED:
		u.Claims = append(u.Claims, &storedpb.UploadClaim{Aid: event.GetAid(), Confirmed: true})
	case storedpb.UploadChange_UPLOAD_CHANGE_CANCELLED:
		u.Cancelled = true
	case storedpb.UploadChange_UPLOAD_CHANGE_ENDED:
		u.EndedAt = int64(at)
	case storedpb.UploadChange_UPLOAD_CHANGE_REMOVED:
		u.Removed, u.Handle = true, ""
	case storedpb.UploadChange_UPLOAD_CHANGE_EXPIRY_MOVED, storedpb.UploadChange_UPLOAD_CHANGE_RELEASED: // The lines above did it all.
	default:
		return fmt.Errorf("an event of %v is of an unknown type; a newer version may have written it", s.ID)
	}
	u.Cancelled = u.GetCancelled() && len(u.GetClaims()) == 0
	s.stored = u
	return nil
}
