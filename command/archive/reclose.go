package archive

import (
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

// Reclose repeats changes that hid an archive, and that its shard has lost. It never makes one more public.
type Reclose struct {
	// Version is the one that the changes were chosen for.
	Version eventlog.Version

	Private    bool
	PublishAt  eventlog.Time // a later time for the pending revision, unless zero
	Lock       bool
	LockReason string
	Remover    storedpb.Remover // puts it in the trash, unless unspecified
	Keep       bool             // the trash's timer is not set
	Purge      bool
}

// ErrVersionMoved refuses a Reclose of an archive that has changed since.
var ErrVersionMoved = fault.New(fault.Conflict, "VERSION_MOVED", "the archive has changed meanwhile")

// Validate implements Command.
func (c Reclose) Validate() error { return validateReason(c.LockReason) }

func (c Reclose) decide(d *Decision) error {
	if d.Version() != c.Version {
		return ErrVersionMoved
	}
	if c.Private && !d.Private() {
		d.emit(&storedpb.Event_VisibilityChanged{VisibilityChanged: &storedpb.VisibilityChanged{Private: true}})
	}
	if c.PublishAt > d.PublishAt() && d.Pending().Exists() {
		d.emit(&storedpb.Event_Rescheduled{Rescheduled: &storedpb.Rescheduled{PublishAt: int64(c.PublishAt)}})
	}
	if c.Lock {
		if err := (Lock{Reason: c.LockReason}).decide(d); err != nil {
			return err
		}
	}
	if c.Remover != storedpb.Remover_REMOVER_UNSPECIFIED {
		purgeAt := d.given.purgeAt()
		if c.Keep {
			purgeAt = 0
		}
		d.trash(c.Remover, purgeAt)
	}
	if c.Purge && d.Trashed() {
		d.purge()
	}
	return nil
}
