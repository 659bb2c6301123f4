package dbproxy

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// witness remembers the furthest committed head that this instance has seen. A
// head that is read later and is behind it shows a replica that was promoted too soon.
type witness struct {
	mu     sync.Mutex
	seen   Head
	losses atomic.Int64
}

func (w *witness) recall() Head {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *witness) see(head Head) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !head.behind(w.seen) {
		w.seen = head
	}
}

func (h Head) behind(seen Head) bool {
	return h.Era < seen.Era || h.Era == seen.Era && (h.Position < seen.Position || h.Sequence < seen.Sequence)
}

// errBehind has a call tried again, once its shard has begun a new era or the reader has left a demoted primary.
var errBehind = sqldb.ErrUnavailable.Because(errors.New("the database lacks writes that it had before"))

// Era returns the latest era that this instance has seen the shard in.
func (s *Shard) Era() events.Era { return s.witness.recall().Era }

// Losses returns how many eras this instance has begun on finding that the shard lost history.
func (s *Shard) Losses() int64 { return s.witness.losses.Load() }

// ReportLoss begins a new era, on the word of a follower that the shard no longer
// has what it read in an era. Of several reports, from any instances, one takes
// effect. A cursor from outside is no such word: anybody can make one up.
func (s *Shard) ReportLoss(ctx context.Context, in events.Era) error {
	return s.on(ctx, func(at *site) error {
		return s.beginEra(ctx, at, in, func(head Head) bool { return head.Era <= in })
	})
}

// reckon deals with a head that is behind one seen before, and returns what the call that found it fails with.
func (s *Shard) reckon(ctx context.Context, at *site, seen Head) error {
	if err := s.beginEra(ctx, at, seen.Era, func(head Head) bool { return head.behind(seen) }); err != nil {
		return err
	}
	return errBehind
}

// beginEra raises the era if, under the head's lock and so on a primary, the head shows a loss.
func (s *Shard) beginEra(ctx context.Context, at *site, known events.Era, lost func(Head) bool) error {
	var before Head
	after, err := (&Copy{db: at.db, shard: s.number}).SetHead(ctx, func(head *Head) (err error) {
		if before = *head; !s.admits(at, before) {
			return ErrFenced
		} else if lost(before) {
			head.Era, err = s.control.NewEra(ctx, max(known, before.Era))
		}
		return err
	})
	if err == nil && after.Era != before.Era {
		s.witness.losses.Add(1)
		s.log.Error("the shard has lost history, as when a replica is promoted before it has every write; it begins a new era",
			"era", after.Era, "position", after.Position, "seen_position", s.witness.recall().Position)
		s.witness.see(after)
	}
	return err
}
