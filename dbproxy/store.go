// Package dbproxy routes reads and writes to the logical shards, and holds all their SQL.
//
// It stores opaque bytes, and asks a callback what to store. What it guarantees:
//
//   - Every write transaction locks its shard's head row first. That row hands
//     out positions, so a log is in commit order and has no gaps, and it carries
//     the fence, so a shard is never writable in two places.
//   - A write is decided on what was read under that lock, or on a presumption
//     that is checked under it. So any number of instances is correct.
//   - A write with a request key takes effect once, even if a commit's reply is lost.
//   - A read of a copy that the shard has left is noticed, and repeated at the new place.
package dbproxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy/control"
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
	}
	return s, nil
}

// Control returns the store's control database.
func (s *Store) Control() *control.Control { return s.control }

// Shards returns the shards in order of their numbers.
func (s *Store) Shards() []*Shard { return s.shards }

// ShardOf returns the shard that holds an archive.
func (s *Store) ShardOf(aid idgen.AID) *Shard { return s.shards[aid.Shard(len(s.shards))] }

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
