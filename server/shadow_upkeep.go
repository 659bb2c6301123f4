package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections/elastic"
)

// Queues implements api.Shadow.
func (s *shadow) Queues(ctx context.Context) (queues []*apiv1.ShadowQueue, err error) {
	byName := map[string]*apiv1.ShadowQueue{}
	add := func(name string, backlog int64, known bool) {
		if byName[name] == nil {
			byName[name] = &apiv1.ShadowQueue{Name: name}
			queues = append(queues, byName[name])
		}
		byName[name].Backlog += backlog
		if !known {
			byName[name].UnknownShards++
		}
	}
	err = s.with(ctx, func(ctx context.Context, in *Instance) error {
		for _, shard := range in.Store.Shards() {
			add("writes", shard.Queued(), true)
			entries, err := counts.Backlog(ctx, shard)
			add("interactions", entries, err == nil)
		}
		for _, lag := range in.Lags.Measure(ctx) {
			add(lag.Follower, lag.Entries, lag.Known)
		}
		return nil
	})
	return queues, err
}

// Clear implements api.Shadow.
func (s *shadow) Clear(ctx context.Context) error {
	if err := s.clearing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.clearing.Release(1)
	return s.host.Leases.Do(ctx, clearingLease, func(ctx context.Context, _ control.Token) error {
		for {
			if err := s.host.Switches.Set(ctx, control.ShadowOpen, false, shadowName); err != nil {
				return err
			}
			if open, err := s.host.Store.Control().LeasesInForce(ctx, shadowLease); err != nil {
				return err
			} else if len(open) == 0 {
				return s.destroy(ctx)
			}
			if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

// destroy drops the control database last, so that a second try finds whatever is left.
func (s *shadow) destroy(ctx context.Context) error {
	c, err := s.config(ctx)
	if err != nil {
		return err
	}
	existing, err := sqldb.Open(ctx, c.Store, sqldb.Options{})
	if errors.Is(err, sqldb.ErrMissing) {
		return nil
	} else if err != nil {
		return err
	}
	ctl, err := control.Open(ctx, c.Control(c.DataDir))
	if err != nil {
		return errors.Join(err, existing.Close())
	}
	err = errors.Join(existing.Close(), dropShards(ctx, ctl), s.dropStreams(ctx, c.TopicsConfig), dropIndexes(ctx, c.ReadConfig, ctl), ctl.Close())
	if err = errors.Join(err, sqldb.Drop(ctx, cmp.Or(c.PublicStore, c.Store.Sibling("public")))); err != nil {
		return err
	}
	return sqldb.Drop(ctx, c.Store)
}

func dropShards(ctx context.Context, ctl *control.Control) error {
	for shard := range idgen.Shard(ctl.Shards()) {
		at, err := ctl.Placement(ctx, shard)
		if err != nil {
			return err
		}
		if err := sqldb.Drop(ctx, at.URL); err != nil {
			return err
		}
	}
	return nil
}

func dropIndexes(ctx context.Context, c ReadConfig, ctl *control.Control) error {
	if c.Search == "" {
		return nil
	}
	engine, err := elastic.Open(c.searchCluster(), ctl.ID(), ctl.Shards)
	if err != nil {
		return err
	}
	return errors.Join(engine.Drop(ctx), engine.Close())
}

func (s *shadow) dropStreams(ctx context.Context, c TopicsConfig) error {
	if c.BrokerURL == "" {
		return nil
	}
	select {
	case <-s.host.Broker.Ready():
		return s.host.Broker.DropShadow(ctx, c.TopicPrefix)
	case <-ctx.Done():
		return broker.ErrDown
	}
}
