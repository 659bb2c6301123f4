package relay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
)

// A partition is checked this often for messages that the broker has lost.
const checkEvery = 5 * time.Second

// natsSink is the Sink of one topic on the relay's broker.
type natsSink struct {
	relay *Relay
	// erased says of each shard whether anything has been erased since the last sweep of its parked events began.
	erased dbproxy.PerShard[atomic.Bool]
}

// Open implements Sink.
func (s *natsSink) Open(ctx context.Context, topic topicv1.Topic, shard *dbproxy.Shard) (Partition, PartitionInfo, error) {
	b := s.relay.Broker
	out, err := b.Open(ctx, topic, int(shard.Number()))
	if err != nil {
		return nil, PartitionInfo{}, err
	}
	info := PartitionInfo{
		Resume: out.Resume, Room: out.Room(), Retention: b.Retention, Created: out.Created, Replaced: out.Emptied,
		OldTotals: !topic.HasHistory() && topics.IsFormat1Counted(out.LastID),
	}
	if info.OldTotals {
		groups, err := b.GroupNames(ctx, topic)
		if err != nil {
			return nil, PartitionInfo{}, err
		}
		info.HasGroups = len(groups) > 0
	}
	return &natsPartition{
		broker: b, out: out, topic: topic, shard: shard, published: s.relay.published.WithLabelValues(string(topic)),
		erased: s.erased.Of(shard.Number()), checked: time.Now(), postponed: topic.HasHistory(),
	}, info, nil
}

// natsPartition is a Partition on NATS JetStream.
type natsPartition struct {
	broker    *broker.Broker
	out       *broker.Partition
	topic     topicv1.Topic
	shard     *dbproxy.Shard
	published prometheus.Counter
	erased    *atomic.Bool

	checked   time.Time // when it was last checked
	postponed bool      // the broker may have notes of erasing to be done
	erasing   *erasing  // the note in hand
}

// Publish implements Partition.
func (p *natsPartition) Publish(_ context.Context, messages []*message.Message) error {
	if p.out.Reconnected() {
		return broker.ErrChanged
	}
	if err := p.out.Publish(string(p.topic), messages...); err != nil {
		return err
	}
	if messages[0].Metadata[topicv1.AIDHeader] != "" { // A resync is not an event of the log.
		p.published.Add(float64(len(messages)))
	}
	return nil
}

// NoteTruncated implements Partition.
func (p *natsPartition) NoteTruncated(ctx context.Context) error {
	return p.broker.NoteTruncated(ctx, p.topic)
}

// Tend implements Partition.
func (p *natsPartition) Tend(ctx context.Context) (more bool, err error) {
	if p.out.Reconnected() {
		return false, broker.ErrChanged
	}
	if time.Since(p.checked) > checkEvery {
		if err := p.out.Check(ctx); err != nil {
			return false, err
		}
		p.checked = time.Now()
	}
	return p.erasePostponed(ctx)
}
