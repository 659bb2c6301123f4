package dbproxy

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
)

// FenceLimit is how long a write waits at a fence before it calls the cut-over off.
//
// A fence is final for its generation. A copy opens only in a later one, and only
// once the shard map names it with that. So whoever acts on an old reading of
// the map finds a head that has gone past it, and changes nothing.
const FenceLimit = 2 * time.Second

// PauseWrites keeps writes waiting while read runs, so that read sees the shard exactly as of the
// head that it is given. read may run more than once.
func (s *Shard) PauseWrites(ctx context.Context, read func(Head) error) error {
	return s.Transact(ctx, noQueries, func(t *Tx) error { return read(t.head) })
}

// Fence waits for the write in progress, stops all later ones, and returns the
// final head of a generation. Control.SwitchPlace or Control.Reopen should follow at once.
func (s *Shard) Fence(ctx context.Context, generation control.Generation) (head Head, err error) {
	err = s.Transact(ctx, noQueries, func(t *Tx) error {
		if head = t.head; head.Generation != generation {
			return control.ErrReservationLost
		}
		t.Queue("UPDATE head SET fence = ? WHERE shard = ?", Fenced, s.number)
		return nil
	})
	return head, err
}

// EnsureOpen returns the head of the shard's active copy once that takes writes, ending
// whatever cut-over was left unfinished.
func (s *Shard) EnsureOpen(ctx context.Context) (head Head, err error) {
	err = s.PauseWrites(ctx, func(h Head) error {
		head = h
		return nil
	})
	return head, err
}

// reopen ends a cut-over without the mover, which may be dead. It opens a copy that the map has chosen,
// or calls off a fence that has stood for FenceLimit. It reports whether the copy is now open.
func (s *Shard) reopen(ctx context.Context, at *connection) bool {
	if !at.inUse.TryRLock() {
		return false
	}
	defer at.inUse.RUnlock()
	active := Copy{db: at.db, shard: s.number}
	head, err := active.Head(ctx)
	switch {
	case err != nil || head.Store != s.control.ID():
		return false
	case s.isActiveAndOpen(at, head):
		return true
	case head.awaitsOpening(at.Generation):
		return active.Unfence(ctx, at.Generation) == nil
	case head.Fence == Fenced && head.Generation == at.Generation:
		at.fencedAt.CompareAndSwap(nil, new(time.Now()))
		if time.Since(*at.fencedAt.Load()) > FenceLimit && s.control.Reopen(ctx, s.number, at.Generation) == nil {
			s.log.Warn("a cut-over took too long and was called off")
		}
	}
	return false
}

// Unfence opens a copy for writes, once the shard map has named it with a generation. It does nothing if the copy has gone past that.
func (c *Copy) Unfence(ctx context.Context, named control.Generation) error {
	_, err := c.SetHead(ctx, func(h *Head) error {
		if h.awaitsOpening(named) {
			h.Generation, h.Fence = named, Unfenced
		}
		return nil
	})
	return err
}

// awaitsOpening reports whether a copy that the shard map has named with a generation has yet to open in it.
func (h Head) awaitsOpening(named control.Generation) bool {
	return h.Fence == Standby && h.Generation == named || h.Fence == Fenced && h.Generation < named
}
