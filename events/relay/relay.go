// Package relay publishes the shards' logs to the broker, and brings interactions in from it.
//
// Each shard is a partition of each topic. A message says where to go on if it is
// the last that the broker has, so whatever the broker loses is published again.
// A relay that has outlived its lease can only repeat what is already there.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/tracing"
	"github.com/gaojian/gaojian/projections"
)

const (
	batchSize = 1000
	// An idle partition is checked this often for messages that the broker has lost.
	checkEvery = 5 * time.Second
	trimEvery  = time.Minute
)

// Totals are merged over seconds anyway, so their topic is in no hurry.
var paces = map[topicv1.Topic]projections.Pace{
	topicv1.PublicTopic:     {Poll: 200 * time.Millisecond, Linger: time.Millisecond},
	topicv1.ProductionTopic: {Poll: 200 * time.Millisecond, Linger: time.Millisecond},
	topicv1.CountsTopic:     {Poll: 500 * time.Millisecond, Linger: 500 * time.Millisecond},
}

// Relay keeps a broker in step with a store.
type Relay struct {
	Store  *dbproxy.Store
	Broker *broker.Broker
	// Leases, for a broker that instances share, give each shard to one of them.
	Leases  *control.Leases
	Log     *slog.Logger
	Metrics prometheus.Registerer

	reached sync.Map // of events.Mark, by laneKey
}

type laneKey struct {
	topic topicv1.Topic
	shard idgen.Shard
}

// Reached returns how far a topic has been published of a shard, or nil if this instance is not publishing it.
func (r *Relay) Reached(topic topicv1.Topic, shard idgen.Shard) *events.Mark {
	if mark, ok := r.reached.Load(laneKey{topic, shard}); ok {
		return new(mark.(events.Mark))
	}
	return nil
}

// Run publishes until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	published := promauto.With(r.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "gaojian_relay_events_total", Help: "Events that this instance has published to the broker.",
	}, []string{"topic"})

	var shards sync.WaitGroup
	for _, shard := range r.Store.Shards() {
		follow := func(ctx context.Context, _ control.Token) error {
			var lanes sync.WaitGroup
			for _, d := range topicv1.Catalog() {
				l := &lane{Relay: r, shard: shard, topic: d.Topic, published: published.WithLabelValues(string(d.Topic))}
				lanes.Go(func() {
					projections.Follow(ctx, shard, paces[l.topic], r.Log.With("relay", l.topic), l.step)
					r.reached.Delete(l.key())
				})
			}
			lanes.Wait()
			return ctx.Err()
		}
		shards.Go(func() {
			select {
			case <-r.Broker.Ready():
			case <-ctx.Done():
				return
			}
			// Both return only when ctx ends.
			if r.Leases == nil {
				_ = follow(ctx, 0)
			} else {
				_ = r.Leases.Hold(ctx, fmt.Sprintf("relay/%s/%d", r.Broker.Names, shard.Number()), follow)
			}
		})
	}
	shards.Wait()
	return nil
}

// lane is one topic's progress on one shard.
type lane struct {
	*Relay
	shard     *dbproxy.Shard
	topic     topicv1.Topic
	published prometheus.Counter

	out     *broker.Partition // nil until it has found its place
	at      feed.Place
	placed  bool // at has been set
	checked time.Time
	trimmed time.Time
}

func (l *lane) key() laneKey { return laneKey{l.topic, l.shard.Number()} }

func (l *lane) step(ctx context.Context) (more bool, err error) {
	if l.out == nil || l.out.Reconnected() {
		more, err = true, l.resume(ctx)
	} else {
		more, err = l.advance(ctx)
	}
	if err != nil {
		l.out = nil
	} else {
		l.placed = true
		l.reached.Store(l.key(), l.at.Mark)
	}
	if errors.Is(err, broker.ErrChanged) {
		return true, nil
	}
	return more, err
}

func (l *lane) resume(ctx context.Context) (err error) {
	if l.out, err = l.Broker.Open(ctx, l.topic, int(l.shard.Number())); err != nil {
		return err
	}
	if l.checked = time.Now(); l.out.Resume != "" {
		cursor, err := feed.ParseCursor(l.topic, l.out.Resume, len(l.Store.Shards()))
		if err != nil {
			return fmt.Errorf("the broker's last message is not one of ours: %w", err)
		}
		l.at = cursor.Places[0]
		return nil
	}
	// Groups may have waited for longer than the retention, so it counts from the stream's start if nothing better is known.
	from := l.out.Created
	if l.placed {
		from = time.Now()
	}
	start, err := l.oldest(ctx, from)
	switch {
	case err != nil:
		return err
	// The partition is empty, after a purge or a loss, and what this relay has yet to publish may be older still.
	case l.placed && l.topic != topicv1.CountsTopic && (l.at.Era != start.Era || l.at.Position < start.Position):
		return nil
	// A restored store with a new broker may still have subscribers who knew the old one.
	case start.Era > 0 && time.Since(l.out.Created) < l.Broker.Retention:
		l.at = start
		return l.resync(ctx)
	}
	l.at = start
	return nil
}

// oldest returns the place before the events that the broker is meant to keep at a time.
func (l *lane) oldest(ctx context.Context, at time.Time) (feed.Place, error) {
	return feed.Since(ctx, l.shard, l.topic, events.TimeOf(at.Add(-l.Broker.Retention)))
}

func (l *lane) advance(ctx context.Context) (more bool, err error) {
	page, err := feed.Read(ctx, l.shard, l.topic, l.at, batchSize)
	if errors.Is(err, projections.ErrHistoryLost) {
		if err := l.shard.ReportLoss(ctx, l.at.Era); err != nil {
			return false, err
		}
	}
	if feed.Lost(err) {
		l.Log.Warn("the shard has lost history; telling subscribers to resynchronise", "topic", l.topic, "shard", l.at.Shard, "position", l.at.Position)
		return true, l.resync(ctx)
	} else if err != nil {
		return false, err
	}
	for _, gone := range page.Erased {
		if err := l.out.Erase(ctx, gone.AID.String(), gone.Except); err != nil {
			return false, err
		}
	}

	if len(page.Events) > 0 {
		err = l.publish(ctx, page)
	} else if time.Since(l.checked) > checkEvery {
		l.checked, err = time.Now(), l.out.Check(ctx)
	}
	if err != nil {
		return false, err
	}
	l.at = page.Next
	l.trim(ctx)
	return page.More, nil
}

// trim is upkeep, so its failure does not hold events up.
func (l *lane) trim(ctx context.Context) {
	if l.topic == topicv1.CountsTopic || time.Since(l.trimmed) < min(trimEvery, l.Broker.Retention/4) {
		return
	}
	if err := l.out.Trim(ctx); err != nil && ctx.Err() == nil {
		l.Log.Warn("could not drop old events from the broker", "topic", l.topic, "shard", l.at.Shard, "error", err)
	}
	l.trimmed = time.Now()
}

func (l *lane) publish(ctx context.Context, page feed.Page) (err error) {
	messages, resume := make([]*message.Message, len(page.Events)), l.cursor(l.at)
	for i, event := range page.Events {
		if i == len(messages)-1 { // The last is stored only if all are.
			resume = l.cursor(page.Next)
		}
		if messages[i], err = l.message(ctx, event, resume); err != nil {
			return err
		}
	}
	if err := l.out.Publish(string(l.topic), messages...); err != nil {
		return err
	}
	tracing.Followed("publish "+string(l.topic), page.Entries)
	l.published.Add(float64(len(messages)))
	return nil
}

// resync puts a notice in place of the partition's messages, and starts it over.
func (l *lane) resync(ctx context.Context) error {
	start, err := l.oldest(ctx, time.Now())
	if err != nil {
		return err
	}
	notice, err := l.message(ctx, feed.Event{Event: topics.Resync(l.topic, l.at.Mark, start.Era, events.TimeOf(time.Now()))}, l.cursor(start))
	if err != nil {
		return err
	}
	notice.Metadata[broker.KeyMetadata] = broker.ResyncKey
	if err := l.out.Publish(string(l.topic), notice); err != nil {
		return err
	}
	if err := l.out.DropEarlier(ctx); err != nil {
		return err
	}
	return broker.ErrChanged
}

func (l *lane) message(ctx context.Context, event feed.Event, resume string) (*message.Message, error) {
	payload, err := event.Encode()
	if len(payload) > l.out.Room() {
		// One large archive must not stop the partition for good.
		query := url.Values{"topic": {string(l.topic)}, "cursor": {l.cursor(event.After)}, "page_size": {"1"}}
		event.Data, event.DataRef = nil, "/v1/events?"+query.Encode()
		payload, err = event.Encode()
	}
	m := message.NewMessageWithContext(ctx, event.ID, payload)
	m.Metadata = message.Metadata{
		broker.KeyMetadata: event.Subject, broker.ResumeHeader: resume,
		topicv1.ContentTypeHeader: topicv1.ContentType, topicv1.IDHeader: event.ID, topicv1.TypeHeader: string(event.Type),
	}
	if event.TraceParent != "" {
		m.Metadata[topicv1.TraceHeader] = event.TraceParent
	}
	return m, err
}

func (l *lane) cursor(at feed.Place) string {
	return feed.Cursor{Topic: l.topic, Places: []feed.Place{at}}.String()
}
