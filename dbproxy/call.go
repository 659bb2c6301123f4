package dbproxy

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	// A call waits this long for a cut-over to end, looking every fencePoll.
	fencePatience = 15 * time.Second
	fencePoll     = 2 * time.Millisecond
	// A call that meets an outage is tried again for this long.
	outagePatience = 2 * time.Second
)

// ErrFenced is the fault for a shard whose cut-over outlasted a call's patience.
var ErrFenced = fault.New(fault.Unavailable, "SHARD_FENCED", "the archive's shard is being moved; try again")

// on runs call at the shard's place. Where call finds a fence or fails, it asks
// the map again: it follows a move at once, waits out a cut-over, and retries
// through a short outage. So call must be safe to repeat.
func (s *Shard) on(ctx context.Context, call func(*site) error) error {
	began := time.Now()
	for wait := fencePoll; ; {
		if _, err := s.health.admit(ctx); err != nil {
			return err
		}
		at := s.site.Load()
		err := error(sqldb.ErrUnavailable)
		if at != nil && at.inUse.TryRLock() {
			err = call(at)
			at.inUse.RUnlock()
		}
		if err == nil && !s.health.answered.Load() {
			s.health.answered.Store(true)
		}
		if err == nil || ctx.Err() != nil || wrongGuess(err) {
			return err
		}
		lookup := s.connect(ctx, false)
		if s.site.Load() != at {
			continue
		}
		if at == nil {
			err = lookup
		} else if errors.Is(err, ErrFenced) && lookup == nil && s.mend(ctx, at) {
			continue
		}

		switch waited := time.Since(began); {
		case errors.Is(err, ErrFenced) && waited < fencePatience:
			wait = min(fencePoll+waited/20, 50*time.Millisecond)
		case errors.Is(err, sqldb.ErrUnavailable) && waited < outagePatience:
			wait = min(2*wait, 250*time.Millisecond)
		default:
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return err
		}
	}
}

// wrongGuess reports whether err is no reason to think that the shard has moved or is down.
func wrongGuess(err error) bool {
	return errors.Is(err, sqldb.ErrDuplicate) || errors.Is(err, sqldb.ErrUnmatched) || errors.Is(err, errUnproved)
}

// view runs reads, and returns the head as it was once they were done. Rows
// read are no newer than that head; whether they are older is for the caller to mind.
func (s *Shard) view(ctx context.Context, reads func(db *sqldb.DB, head sqldb.Query) error) (head Head, err error) {
	err = s.on(ctx, func(at *site) error {
		seen := s.witness.recall()
		if err := reads(at.db, selectHead(at.db, s.number, &head, "")); err != nil {
			return err
		}
		if s.admits(at, head) {
			if head.behind(seen) {
				return s.reckon(ctx, at, seen)
			}
			s.witness.see(head)
			return nil
		}
		// A fenced copy is whole for as long as the map still names it.
		now, err := s.control.Placement(ctx, s.number)
		if err == nil && (head.Fence != Fenced || now.Generation != at.Generation || head.Generation != at.Generation) {
			return ErrFenced
		}
		return err
	})
	return head, err
}

// txn is a write transaction that holds the head lock.
type txn struct {
	*sqldb.Tx
	head Head // what the transaction makes of it is stored at the commit
	// What it adds to the log, and the texts that those entries name.
	entries []events.Entry
	texts   events.Texts

	recounted bool // it changes totals
}

// transact locks the head, runs the first queries in the same round trip, and
// then body. All of it may run more than once, even after it has committed.
func (s *Shard) transact(ctx context.Context, first func() []sqldb.Query, body func(*txn) error) error {
	return s.on(ctx, func(at *site) error {
		var before Head
		var t txn
		seen := s.witness.recall()
		err := at.db.Write(ctx, func(tx *sqldb.Tx) error {
			lock := selectHead(at.db, s.number, &before, at.db.ForUpdate())
			if err := tx.Read(ctx, append([]sqldb.Query{lock}, first()...)...); err != nil {
				return err
			}
			if !s.admits(at, before) {
				return ErrFenced
			}
			if before.behind(seen) {
				return errBehind
			}
			t = txn{Tx: tx, head: before}
			if err := body(&t); err != nil {
				return err
			}
			if t.head = t.head.stamped(before); t.head != before {
				tx.Queue(storeHead, t.head.stored()...)
			}
			return nil
		})
		if s.admits(at, before) && before.behind(seen) {
			return s.reckon(ctx, at, seen)
		}
		if errors.Is(err, sqldb.ErrUnavailable) {
			s.health.refused.Store(new(time.Now()))
		}
		if err == nil && t.head != before {
			s.advanced(&t)
		}
		return err
	})
}

// advanced tells those who follow the shard of a commit that moved its head.
func (s *Shard) advanced(t *txn) {
	s.witness.see(t.head)
	s.recent.add(t.head, t.entries, t.texts)
	if len(t.entries) > 0 || t.recounted { // Nobody follows receipts or the journal.
		s.commits.Announce()
	}
}
