package dbproxy

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	healthyProbe = 500 * time.Millisecond // the rest between probes
	sickProbe    = 50 * time.Millisecond
	probeTimeout = 2 * time.Second
	// A call to a shard that is down waits this long, so that none is refused once it is back.
	downPatience = 200 * time.Millisecond
	// A shard whose commit failed is passed over for this long by writes that can go anywhere.
	shunFor = 5 * time.Second
)

// ErrDown refuses a call to a shard whose breaker is open.
var ErrDown = &fault.Error{
	Code: fault.Unavailable, Reason: sqldb.ErrUnavailable.Reason, RetryAfter: time.Second,
	Message: "the archive's shard is not available; try again",
}

// health is a shard's breaker, as its calls see it. Probes feed the breaker, and
// not calls: a database that hangs fails no call for half a minute, and a caller's
// own deadline says nothing about the shard.
type health struct {
	phase    atomic.Pointer[phase]
	answered atomic.Bool               // whether a call has succeeded since the last probe began
	refused  atomic.Pointer[time.Time] // when a commit last met an outage
}

// phase lasts from one opening or closing of the breaker to the next.
type phase struct {
	down bool
	over chan struct{}
}

func (h *health) enter(down bool) (changed bool) {
	old := h.phase.Load()
	if old != nil && old.down == down {
		return false
	}
	h.phase.Store(&phase{down: down, over: make(chan struct{})})
	if old != nil {
		close(old.over)
	}
	return true
}

// checkUp fails while the shard is down, and otherwise returns a channel that is closed when it goes down.
func (h *health) checkUp(ctx context.Context) (<-chan struct{}, error) {
	now := h.phase.Load()
	if now.down {
		select {
		case <-now.over:
		case <-time.After(downPatience):
		case <-ctx.Done():
		}
		if now = h.phase.Load(); now.down {
			return nil, ErrDown
		}
	}
	return now.over, nil
}

// Healthy reports whether a write to the shard is likely to succeed.
func (s *Shard) Healthy() bool {
	refused := s.health.refused.Load()
	return !s.health.phase.Load().down && (refused == nil || time.Since(*refused) > shunFor)
}

// Queued returns how many of this instance's writes wait for the shard.
func (s *Shard) Queued() int64 { return s.queued.Load() }

// watch probes the shard until ctx ends. It opens the breaker once an outage has outlasted what calls ride out.
func (s *Shard) watch(ctx context.Context) {
	var failingSince time.Time
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout: sickProbe / 2,
		ReadyToTrip: func(counts gobreaker.Counts) bool {
			if counts.ConsecutiveFailures == 1 {
				failingSince = time.Now()
			}
			return time.Since(failingSince) >= outagePatience
		},
	})
	for rest := healthyProbe; ; {
		if retry.Sleep(ctx, rest) != nil {
			return
		}
		_, err := breaker.Execute(func() (struct{}, error) { return struct{}{}, s.probe(ctx) })
		rest = healthyProbe
		if err != nil {
			rest = sickProbe
		}
		switch down := breaker.State() != gobreaker.StateClosed; {
		case ctx.Err() != nil || !s.health.enter(down):
		case down:
			s.metrics.down.Set(1)
			s.log.Error("the shard is down, and its calls are refused until it answers", "error", err)
		default:
			s.metrics.down.Set(0)
			s.log.Info("the shard answers again")
		}
	}
}

// probe fails only for an outage. A shard that is merely busy still answers other calls.
func (s *Shard) probe(ctx context.Context) error {
	s.health.answered.Store(false)
	at, err := s.conn.Load(), error(sqldb.ErrUnavailable)
	if at != nil && at.inUse.TryRLock() {
		brief, cancel := context.WithTimeout(ctx, probeTimeout)
		err = at.db.Read(brief, selectHead(at.db, s.number, new(Head), ""))
		cancel()
		at.inUse.RUnlock()
	}
	if !errors.Is(err, sqldb.ErrUnavailable) || s.health.answered.Load() {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// It may have moved. If it is missing or refuses us, calls should say so.
	if lookup := s.connect(brief, false); s.conn.Load() != at || lookup != nil && !errors.Is(lookup, sqldb.ErrUnavailable) {
		return nil
	}
	return err
}
