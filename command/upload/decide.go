package upload

import (
	"errors"
	"time"

	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
)

const (
	// claimLife is how long an archive has to use a claim. It is longer than any call.
	claimLife = 2 * time.Minute
	// clockMargin allows for two databases' clocks, wherever a time from one is compared with a time from another.
	clockMargin = 3 * time.Minute
)

// The refusals that callers tell apart.
var (
	// ErrNotFound is also the answer for another creator's upload.
	ErrNotFound   = fault.New(fault.NotFound, "UPLOAD_NOT_FOUND", "there is no such upload of yours; it may have expired")
	ErrUnfinished = fault.New(fault.Precondition, "UPLOAD_UNFINISHED", "the upload is not finished")
	errAttached   = fault.New(fault.Precondition, "UPLOAD_ATTACHED", "an archive uses the upload; purging the archive deletes it")
)

// Sender is whose an upload is.
type Sender struct {
	MID      idgen.MID
	OutputOf idgen.AID // if a worker sends it for one of that creator's archives
}

// Given is what a decision takes from the world.
type Given struct {
	Era       eventlog.Era
	LatestEra eventlog.Era // of any shard
	Now       eventlog.Time
	// Life is how long an upload is kept while nothing is added to it and no archive uses it.
	Life time.Duration
}

// Command is a request to change one upload.
type Command interface{ decide(d *decision) error }

type decision struct {
	*State
	given  Given
	events []decider.Event
}

// Decide returns the events by which a command changes an upload, or its refusal.
func Decide(before *State, cmd Command, given Given) (decider.Decision[*State], error) {
	d := decision{State: new(*before), given: given}
	err := cmd.decide(&d)
	return decider.Decision[*State]{State: d.State, Events: d.events}, err
}

func (d *decision) emit(event *storedpb.UploadEvent) error {
	version := d.Version().Next(d.given.Era)
	d.events = append(d.events, decider.Event{Type: eventlog.TypeChange, Version: version, Payload: event})
	return d.evolve(version, d.given.Now, event)
}

func (d *decision) newExpiry() int64 { return int64(d.given.Now.Add(d.given.Life)) }

// Begin creates an upload.
type Begin struct {
	Sender
	Size   int64
	Handle media.Handle
}

func (c Begin) decide(d *decision) error {
	if d.Version() != 0 {
		return fault.New(fault.Conflict, "UPLOAD_ID_TAKEN", "the upload was given the id of another; try again")
	}
	return d.emit(&storedpb.UploadEvent{
		Change: storedpb.UploadChange_UPLOAD_CHANGE_BEGUN, ExpiresAt: d.newExpiry(),
		Begun: &storedpb.Upload{Mid: int64(c.MID), OutputOf: int64(c.OutputOf), Size: c.Size, Handle: string(c.Handle), Era: int64(d.given.Era)},
	})
}

// Resume puts off the expiry of an upload that is still being sent.
type Resume struct{}

// NeedsResume reports whether a Resume would change anything. One for each request would fill the log.
func (s *State) NeedsResume(given Given) bool {
	return eventlog.Time(s.stored.GetExpiresAt()) < given.Now.Add(given.Life-given.Life/8)
}

func (Resume) decide(d *decision) error {
	switch {
	case !d.Wanted():
		return ErrNotFound
	case d.Finished() || !d.NeedsResume(d.given):
		return nil
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_EXPIRY_MOVED, ExpiresAt: d.newExpiry()})
}

// Finish records that the file is sealed.
type Finish struct{ Type media.Type }

func (c Finish) decide(d *decision) error {
	switch {
	case !d.Wanted():
		return ErrNotFound
	case d.Finished():
		return nil
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_FINISHED, MimeType: string(c.Type), ExpiresAt: d.newExpiry()})
}

// Cancel ends an upload that no archive uses.
type Cancel struct{}

func (Cancel) decide(d *decision) error {
	switch {
	case !d.Wanted():
		return ErrNotFound
	case len(d.stored.GetClaims()) > 0:
		return errAttached
	case d.MayLackClaim(d.given.Era, d.given.LatestEra): // The sweeper looks for that before it ends what has expired.
		return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_CANCELLED, ExpiresAt: int64(d.given.Now)})
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_ENDED})
}

// Claim lets one of a creator's archives name their upload, until ClaimedUntil.
type Claim struct {
	MID idgen.MID
	AID idgen.AID
}

func (c Claim) decide(d *decision) error {
	switch {
	case !d.Present() || d.Sender().MID != c.MID:
		return ErrNotFound
	case !d.Finished():
		return ErrUnfinished
	case d.ClaimedUntil(c.AID) > d.given.Now.Add(claimLife/2):
		return nil
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_CLAIMED, Aid: int64(c.AID)})
}

// Release drops the claim of an archive that has been purged. If no other is left, the upload expires at once.
type Release struct {
	AID idgen.AID
	// NeverMade is for an aid that a submit took and did not use. The upload then keeps the time that it had.
	NeverMade bool
}

func (c Release) decide(d *decision) error {
	if d.claimOf(c.AID) == nil {
		return nil
	}
	event := &storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_RELEASED, Aid: int64(c.AID)}
	if !c.NeverMade {
		event.ExpiresAt = int64(d.given.Now)
	}
	return d.emit(event)
}

// Settle applies what the sweeper has found out about an upload. If that has changed meanwhile, it does nothing.
type Settle struct {
	Version eventlog.Version
	// The archives whose logs name the upload, and those that claimed it and never did.
	Used, Unused []idgen.AID
	// The archives that use it with no claim. Each gets one to be checked later, since a purge meanwhile would have had none to drop.
	Found []idgen.AID
	// MayEnd lets it end if it has expired.
	MayEnd bool
}

func (c Settle) decide(d *decision) (err error) {
	if d.Version() != c.Version || !d.Present() {
		return nil
	}
	for _, aid := range c.Used {
		err = errors.Join(err, d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_CONFIRMED, Aid: int64(aid)}))
	}
	for _, aid := range c.Unused {
		err = errors.Join(err, d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_RELEASED, Aid: int64(aid)}))
	}
	for _, aid := range c.Found {
		err = errors.Join(err, d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_CLAIMED, Aid: int64(aid)}))
	}
	if err == nil && c.MayEnd && d.Expired(d.given.Now) {
		return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_ENDED})
	}
	return err
}

// Doubt takes back the confirmation of a claim that the archive's log no longer bears out, as after a restore.
// It is not dropped at once, since an edit that relies on it may be on its way.
type Doubt struct{ AID idgen.AID }

func (c Doubt) decide(d *decision) error {
	if !d.claimOf(c.AID).GetConfirmed() {
		return nil
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_CLAIMED, Aid: int64(c.AID)})
}

// NoteRemoval records that the bytes of an upload that has ended are deleted.
type NoteRemoval struct{}

func (NoteRemoval) decide(d *decision) error {
	if !d.Ended() || d.Removed() {
		return nil
	}
	return d.emit(&storedpb.UploadEvent{Change: storedpb.UploadChange_UPLOAD_CHANGE_REMOVED})
}
