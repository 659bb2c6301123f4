package dbproxy

import (
	"context"
	"errors"
	"sync"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// furthestHead is the furthest committed head that this instance has seen. A
// head that is read later and is behind it shows a replica that was promoted too soon.
type furthestHead struct {
	mu   sync.Mutex
	head Head
}

func (f *furthestHead) load() Head {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.head
}

func (f *furthestHead) advance(head Head) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !head.behind(f.head) {
		f.head = head
	}
}

func (h Head) behind(seen Head) bool {
	return h.Era < seen.Era || h.Era == seen.Era && (h.Position < seen.Position || h.Sequence < seen.Sequence)
}

// errBehind has a call tried again, once its shard has begun a new era or the reader has left a demoted primary.
var errBehind = sqldb.ErrUnavailable.Because(errors.New("the database lacks writes that it had before"))

// Era returns the latest era that this instance has seen the shard in.
func (s *Shard) Era() eventlog.Era { return s.furthest.load().Era }

// LatestEra returns the latest of all the shards' eras. It rises with a loss of history on any of them.
func (s *Store) LatestEra() (latest eventlog.Era) {
	for _, shard := range s.Shards() {
		latest = max(latest, shard.Era())
	}
	return latest
}

// Losses returns how many eras this instance has begun on finding that the shard lost history.
func (s *Shard) Losses() int64 { return s.losses.Load() }

// ReportLoss begins a new era. A follower calls it on finding that the shard no longer has
// what the follower read in an era. Of several reports, from any instances, one takes
// effect. Never call it because of a client's cursor: anybody can make one up.
func (s *Shard) ReportLoss(ctx context.Context, in eventlog.Era) error {
	return s.onActiveCopy(ctx, func(at *connection) error {
		return s.beginEra(ctx, at, in, func(head Head) bool { return head.Era <= in })
	})
}

// handleLoss begins a new era for a head that is behind one seen before. It returns the error with which the call that found that head must fail.
func (s *Shard) handleLoss(ctx context.Context, at *connection, seen Head) error {
	if err := s.beginEra(ctx, at, seen.Era, func(head Head) bool { return head.behind(seen) }); err != nil {
		return err
	}
	return errBehind
}

// beginEra raises the era if, under the head's lock and so on a primary, the head shows a loss.
func (s *Shard) beginEra(ctx context.Context, at *connection, known eventlog.Era, lost func(Head) bool) error {
	var before Head
	after, err := (&Copy{db: at.db, shard: s.number}).SetHead(ctx, func(head *Head) (err error) {
		before = *head
		if !s.isActiveAndOpen(at, before) {
			return ErrFenced
		} else if lost(before) {
			head.Era, err = s.control.NewEra(ctx, max(known, before.Era))
		}
		return err
	})
	if err == nil && after.Era != before.Era {
		s.losses.Add(1)
		s.log.Error("the shard has lost history, as when a replica is promoted before it has every write; it begins a new era",
			"era", after.Era, "position", after.Position, "seen_position", s.furthest.load().Position)
		s.furthest.advance(after)
	}
	return err
}
