package dbproxy

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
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

// onActiveCopy runs call on the shard's active copy, which is the one that the shard map names. If call finds
// a fence or fails, onActiveCopy reads the map again: it follows a move at once, waits out a cut-over,
// and retries through a short outage. So call must be safe to repeat.
func (s *Shard) onActiveCopy(ctx context.Context, call func(*connection) error) error {
	began := time.Now()
	outage := retry.Backoff(2*fencePoll, 250*time.Millisecond)
	for {
		if _, err := s.health.checkUp(ctx); err != nil {
			return err
		}
		at := s.conn.Load()
		err := error(sqldb.ErrUnavailable)
		if at != nil && at.inUse.TryRLock() {
			err = call(at)
			at.inUse.RUnlock()
		}
		if err == nil && !s.health.answered.Load() {
			s.health.answered.Store(true)
		}
		if err == nil || ctx.Err() != nil || wasNotNew(err) {
			return err
		}
		lookup := s.connect(ctx, false)
		if s.conn.Load() != at {
			continue
		}
		if at == nil {
			err = lookup
		} else if errors.Is(err, ErrFenced) && lookup == nil && s.reopen(ctx, at) {
			continue
		}

		var wait time.Duration
		switch waited := time.Since(began); {
		case errors.Is(err, ErrFenced) && waited < fencePatience:
			wait = min(fencePoll+waited/20, 50*time.Millisecond)
		case errors.Is(err, sqldb.ErrUnavailable) && waited < outagePatience:
			wait = outage.NextBackOff()
		default:
			return err
		}
		if retry.Sleep(ctx, wait) != nil {
			return err
		}
	}
}
