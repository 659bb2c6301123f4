package archive

import (
	"cmp"
	"errors"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

// Delete moves an archive to the trash. If its creator has done so already, staff's Delete makes the removal theirs.
type Delete struct{}

// Validate implements Command.
func (Delete) Validate() error { return nil }

func (Delete) decide(d *Decision) error {
	remover := storedpb.Remover_REMOVER_STAFF
	if d.given.ByCreator {
		remover = storedpb.Remover_REMOVER_CREATOR
	}
	d.trash(remover, d.given.purgeAt())
	return nil
}

// trash keeps the time to be purged of an archive that is in the trash already.
func (d *Decision) trash(remover storedpb.Remover, purgeAt eventlog.Time) {
	switch {
	case !d.Trashed():
		d.emit(&storedpb.Event_Deleted{Deleted: &storedpb.Deleted{PurgeAt: int64(purgeAt), Remover: remover}})
	case remover == storedpb.Remover_REMOVER_STAFF && d.Remover() != remover:
		d.emit(&storedpb.Event_Deleted{Deleted: &storedpb.Deleted{PurgeAt: int64(d.PurgeAt()), Remover: remover}})
	}
}

// Restore takes an archive out of the trash, to where it stood before. What staff removed, only staff restore.
type Restore struct {
	// Remover is what the log says of an archive whose State does not say who removed it.
	Remover storedpb.Remover
}

var (
	// ErrRemoverUnknown asks for the Restore again, with its Remover.
	ErrRemoverUnknown = errors.New("the archive does not say who removed it")
	errStaffRemoved   = fault.New(fault.Forbidden, "DELETED_BY_STAFF", "staff removed the archive, so only staff can restore it")
)

// Validate implements Command.
func (Restore) Validate() error { return nil }

func (c Restore) decide(d *Decision) error {
	if !d.Trashed() {
		return nil
	}
	if d.given.ByCreator {
		switch cmp.Or(d.Remover(), c.Remover) {
		case storedpb.Remover_REMOVER_CREATOR:
		case storedpb.Remover_REMOVER_UNSPECIFIED:
			return ErrRemoverUnknown
		default:
			return errStaffRemoved
		}
	}
	d.emit(&storedpb.Event_Restored{Restored: &storedpb.Restored{}})
	d.releaseIfDue()
	return nil
}

// Purge erases an archive for good. Only one in the trash can be purged, so no
// single mistaken call destroys anything. A lock keeps it as evidence.
type Purge struct{}

// Validate implements Command.
func (Purge) Validate() error { return nil }

func (Purge) decide(d *Decision) error {
	switch {
	case !d.Trashed():
		return fault.New(fault.Precondition, "NOT_IN_TRASH", "only an archive in the trash can be purged; delete it first")
	case d.Locked():
		return fault.New(fault.Precondition, "ARCHIVE_LOCKED", "a locked archive cannot be purged until staff unlock it")
	}
	d.purge()
	return nil
}

func (d *Decision) purge() {
	d.emitStep(flow.End(d.Run), "")
	d.emit(&storedpb.Event_Purged{Purged: &storedpb.Purged{}})
}
