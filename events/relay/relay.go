// Package relay publishes the shards' logs to the broker, and brings interactions in from it.
//
// Each shard is a partition of each topic. A message says where to go on if it is
// the last that the broker has, so whatever the broker loses is published again.
// A relay that has outlived its lease can add no event that is out of order or purged.
package relay

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/projections"
)

const (
	// Every lane may hold a batch at once, in several forms.
	batchSize = 256
	// An idle partition is checked this often for messages that the broker has lost.
	checkEvery = 5 * time.Second
	sweepEvery = 2 * time.Second
)

func paceOf(topic topicv1.Topic) projections.Pace {
	if topic.HasHistory() {
		return projections.Pace{Poll: 200 * time.Millisecond}
	}
	// Totals are merged over seconds anyway.
	return projections.Pace{Poll: 500 * time.Millisecond, Linger: 500 * time.Millisecond}
}

// Relay keeps a broker in step with a store.
type Relay struct {
	Store  *dbproxy.Store
	Broker *broker.Broker
	// Leases, for a broker that instances share, give each shard to one of them.
	Leases  *control.Leases
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Failures has the topics and shards that this instance fails to publish though the broker answers.
	Failures alarm.Failures

	reached sync.Map // of eventlog.Mark, by laneKey
}

type laneKey struct {
	topic topicv1.Topic
	shard idgen.Shard
}

// Reached returns how far a topic has been published of a shard, or nil if this instance is not publishing it.
func (r *Relay) Reached(topic topicv1.Topic, shard idgen.Shard) *eventlog.Mark {
	if mark, ok := r.reached.Load(laneKey{topic, shard}); ok {
		return new(mark.(eventlog.Mark))
	}
	return nil
}

// Run publishes until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	published := promauto.With(r.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "gaojian_relay_events_total", Help: "Events that this instance has published to the broker.",
	}, []string{"topic"})

	select {
	case <-r.Broker.Ready():
	case <-ctx.Done():
		return nil
	}
	var duties sync.WaitGroup
	duties.Go(func() { r.share(ctx, "upkeep", r.keepUp) })
	for _, shard := range r.Store.Shards() {
		duties.Go(func() {
			r.share(ctx, fmt.Sprint(shard.Number()), func(ctx context.Context, topic topicv1.Topic) {
				l := &lane{Relay: r, shard: shard, topic: topic, published: published.WithLabelValues(string(topic))}
				var sweeping sync.WaitGroup
				sweeping.Go(func() { r.sweep(ctx, topic, shard, &l.erased) })
				projections.Follow(ctx, shard, paceOf(topic), r.Log.With("relay", topic), l.step)
				r.reached.Delete(l.key())
				r.Failures.Note(l.name(), nil)
				sweeping.Wait()
			})
		})
	}
	duties.Wait()
	return nil
}

// share does a duty for every topic until ctx ends, taking turns at it with the instances that have the same broker.
func (r *Relay) share(ctx context.Context, name string, duty func(context.Context, topicv1.Topic)) {
	hold := func(ctx context.Context, _ control.Token) error {
		var topics sync.WaitGroup
		for _, d := range topicv1.Catalog() {
			topics.Go(func() { duty(ctx, d.Topic) })
		}
		topics.Wait()
		return ctx.Err()
	}
	// Both return only when ctx ends.
	if r.Leases == nil {
		_ = hold(ctx, 0)
	} else {
		_ = r.Leases.Hold(ctx, fmt.Sprintf("relay/%s/%s", r.Broker.Names, name), hold)
	}
}
