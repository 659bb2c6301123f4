// Package dbproxy routes reads and writes to the logical shards, and keeps each one's log, snapshots and indexes.
//
// It stores streams of any kind as opaque bytes, and asks a callback what to store. What it guarantees:
//
//   - Every write transaction locks its shard's head row first. That row hands
//     out positions, so a log is in commit order and has no gaps, and it carries
//     the fence, so a shard is never writable in two places.
//   - A write is decided on what was read under that lock, so any number of instances is correct.
//   - A write with a request key takes effect once, even if a commit's reply is lost.
//   - A read of a copy that the shard has left is noticed, and repeated at the new place.
package dbproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// openPatience keeps a shard that hangs from holding up an instance's start.
const openPatience = 5 * time.Second

// Store is all the shards of one store.
type Store struct {
	control *control.Control
	shards  []*Shard
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
}

// Open opens every shard, making them if the store is new, and starts their
// writers. A shard that is merely down does not stop it: that one's calls fail
// until it is back.
func Open(ctx context.Context, ctl *control.Control, log *slog.Logger, registry prometheus.Registerer) (*Store, error) {
	s := &Store{control: ctl, shards: make([]*Shard, ctl.Shards())}
	metrics := newMetrics(registry)
	var opening errgroup.Group
	for i := range s.shards {
		shard := newShard(idgen.Shard(i), ctl, log, metrics)
		s.shards[i] = shard
		opening.Go(func() error {
			ctx := ctx
			if ctl.Created() && ctl.URL().Engine() != sqldb.SQLite { // where opening may be a long upgrade
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, openPatience)
				defer cancel()
			}
			err := shard.connect(ctx, !ctl.Created())
			if err != nil && ctl.Created() && fault.From(err).Code == fault.Unavailable {
				shard.log.Error("the shard is not available", "error", err)
			} else if err != nil {
				return fmt.Errorf("shard %d: %w", i, err)
			}
			return nil
		})
	}
	err := opening.Wait()
	if err == nil && !ctl.Created() {
		err = ctl.MarkCreated(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.disconnect())
	}

	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	for _, shard := range s.shards {
		s.workers.Go(func() { shard.serveWrites(life) })
		s.workers.Go(func() { shard.watch(life) })
		s.workers.Go(func() { shard.expireReceipts(life) })
		s.workers.Go(func() { shard.recent.expire(life) })
	}
	return s, nil
}

// Control returns the store's control database.
func (s *Store) Control() *control.Control { return s.control }

// Shards returns the shards in order of their numbers. Ask each time, and do not keep the list:
// start work on them with OnEach, and keep state about them in a PerShard.
func (s *Store) Shards() []*Shard { return s.shards }

// ShardOf returns the shard that holds a stream.
func (s *Store) ShardOf(stream eventlog.Stream) *Shard { return s.shards[stream.Shard(len(s.shards))] }

// OnEach runs work for every shard at once. It returns when all have ended, with the error of the lowest shard that failed.
func (s *Store) OnEach(work func(*Shard) error) error {
	errs := make([]error, len(s.shards))
	var running sync.WaitGroup
	for i, shard := range s.shards {
		running.Go(func() { errs[i] = work(shard) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

// Close fails the writes that still wait, and closes the shards' databases.
// Later calls do nothing.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.stop()
		s.workers.Wait()
		err = s.disconnect()
	})
	return err
}

func (s *Store) disconnect() error {
	errs := make([]error, len(s.shards))
	for i, shard := range s.shards {
		errs[i] = shard.disconnect()
	}
	return errors.Join(errs...)
}

// Gather reads every shard at once. With an error, it still returns what the others gave.
func Gather[T any](s *Store, read func(*Shard) ([]T, error)) (all []T, err error) {
	var found PerShard[[]T]
	err = s.OnEach(func(shard *Shard) (err error) {
		*found.Of(shard.number), err = read(shard)
		return err
	})
	for _, shard := range s.Shards() {
		all = append(all, *found.Of(shard.number)...)
	}
	return all, err
}
