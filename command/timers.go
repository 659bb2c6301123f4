package command

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

const (
	timerPoll  = 250 * time.Millisecond
	timerBatch = 256
)

// RunTimers wakes each archive when its time comes, until ctx ends. A timer is a
// column of its archive's snapshot, so it outlives a restart. Whether it is due
// is decided by the shard's clock under the head lock, so it never fires early
// or twice, however many instances run this.
func (s *Service) RunTimers(ctx context.Context, log *slog.Logger) error {
	var shards sync.WaitGroup
	for _, shard := range s.store.Shards() {
		shards.Go(func() {
			for failing := false; ctx.Err() == nil; {
				more, err := s.wakeDue(ctx, shard)
				if err != nil && !failing && ctx.Err() == nil {
					log.Warn("timers cannot fire", "shard", shard.Number(), "error", err)
				}
				if failing = err != nil; failing || !more {
					select {
					case <-time.After(timerPoll):
					case <-ctx.Done():
					}
				}
			}
		})
	}
	shards.Wait()
	return nil
}

func (s *Service) wakeDue(ctx context.Context, shard *dbproxy.Shard) (more bool, err error) {
	aids, err := unheld(ctx, &s.held, shard, timerBatch, func(aid idgen.AID) idgen.AID { return aid },
		func(limit int) ([]idgen.AID, error) { return shard.Due(ctx, limit) })
	orders := make([]Order, len(aids))
	for i, aid := range aids {
		orders[i] = Order{Call: Call{Actor: "timer", Origin: events.OriginTimer}, AID: aid, Command: archive.Wake{}}
	}
	more = len(aids) == timerBatch
	for i, result := range s.ExecuteAll(ctx, orders) {
		if errors.Is(result.Err, ErrLegacyMaster) { // It stays due until the cut-over.
			s.held.add(shard, aids[i])
		} else if !errors.Is(result.Err, archive.ErrNotFound) { // purged meanwhile
			err = errors.Join(err, result.Err)
		}
	}
	return more, err
}
