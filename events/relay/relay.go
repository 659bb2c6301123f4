// Package relay publishes the shards' logs to a broker, and brings interactions in from it.
//
// NewFollower publishes a topic to any Sink. Relay does so for NATS, and also looks after what only
// NATS has: retention, groups and parked events. A relay that has outlived its lease can add no
// event that is out of order or purged.
package relay

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/projections/follow"
)

// Relay keeps a NATS broker in step with a store.
type Relay struct {
	Store  *dbproxy.Store
	Broker *broker.Broker
	// Leases, for a broker that instances share, give each shard to one of them.
	Leases  *control.Leases
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Failures has the topics and shards that this instance fails to publish though the broker answers.
	Failures alarm.Failures

	once      sync.Once
	sinks     map[topicv1.Topic]*natsSink
	followers map[topicv1.Topic]*follow.Follower
	published *prometheus.CounterVec
}

// Follower returns the follower that publishes a topic while Run runs, for a follow.Monitor.
func (r *Relay) Follower(topic topicv1.Topic) *follow.Follower {
	r.once.Do(func() {
		r.sinks, r.followers = map[topicv1.Topic]*natsSink{}, map[topicv1.Topic]*follow.Follower{}
		for _, d := range topicv1.Catalog() {
			sink := &natsSink{relay: r}
			f := NewFollower(r.Store, d.Topic, sink, r.Log)
			reached := f.Reached
			f.Alarm, f.Reached = &r.Failures, func(ctx context.Context, shard idgen.Shard) (*eventlog.Mark, error) {
				at, err := reached(ctx, shard)
				if r.Broker.Address() == "" {
					err = broker.ErrDown
				}
				return at, err
			}
			r.sinks[d.Topic], r.followers[d.Topic] = sink, f
		}
	})
	return r.followers[topic]
}

// Run publishes until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	r.published = promauto.With(r.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "gaojian_relay_events_total", Help: "Events that this instance has published to the broker.",
	}, []string{"topic"})
	select {
	case <-r.Broker.Ready():
	case <-ctx.Done():
		return nil
	}
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() { r.forEachTopic(ctx, "upkeep", r.keepUp) })
	return r.Store.OnEach(func(shard *dbproxy.Shard) error {
		r.forEachTopic(ctx, fmt.Sprint(shard.Number()), func(ctx context.Context, topic topicv1.Topic) {
			follower := r.Follower(topic)
			r.published.WithLabelValues(string(topic)) // The metric shows zero from now on.
			var sweeping sync.WaitGroup
			sweeping.Go(func() { r.sweep(ctx, topic, shard, r.sinks[topic].erased.Of(shard.Number())) })
			follower.Follow(ctx, shard)
			sweeping.Wait()
		})
		return nil
	})
}

// forEachTopic does one part of the relay's work for every topic until ctx ends. The topics share the part's lease.
func (r *Relay) forEachTopic(ctx context.Context, part string, work func(context.Context, topicv1.Topic)) {
	follow.Lease{Leases: r.Leases, Name: "relay/" + string(r.Broker.Names)}.Do(ctx, part, func(ctx context.Context) {
		var topics sync.WaitGroup
		for _, d := range topicv1.Catalog() {
			topics.Go(func() { work(ctx, d.Topic) })
		}
		topics.Wait()
	})
}
