package broker

import (
	"context"
	"errors"
	"iter"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
)

// Retained yields the events that a partition holds past a position of its shard's log, each
// archive's in order. It has one in memory at a time, and an error is the last.
// The topic must have a history. An event that was too large for the broker has no Data.
func (b *Broker) Retained(ctx context.Context, topic topicv1.Topic, partition int, after eventlog.Position) iter.Seq2[topicv1.Event, error] {
	return func(yield func(topicv1.Event, error) bool) {
		if err := b.visitRetained(ctx, topic, partition, after, func(e topicv1.Event) bool { return yield(e, nil) }); err != nil {
			yield(topicv1.Event{}, err)
		}
	}
}

func (b *Broker) visitRetained(ctx context.Context, topic topicv1.Topic, partition int, after eventlog.Position, visit func(topicv1.Event) bool) error {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return err
	}
	past := func(msg *jetstream.RawStreamMsg) bool { return positionOf(msg.Header) > after }
	// Positions are in order only within each subject, so each is searched for its first.
	from := stream.CachedInfo().State.LastSeq + 1
	for bucket := range 1 << bucketBits {
		first, err := seek(ctx, stream, b.Names.Partition(topic, partition, strconv.Itoa(bucket)), 1, past)
		if err != nil {
			return ErrDown.Because(err)
		}
		if first != nil {
			from = min(from, first.Sequence)
		}
	}
	return each(ctx, stream, b.Names.Partition(topic, partition, "*"), from, func(msg *jetstream.RawStreamMsg) (bool, error) {
		if !past(msg) {
			return true, nil
		}
		event, err := topicv1.Decode(msg.Data)
		if err != nil && !errors.Is(err, topicv1.ErrDataRef) {
			return false, err
		}
		return visit(event), nil
	})
}

// Resume returns the ResumeHeader of a partition's last message, or "" if it has none.
func (b *Broker) Resume(ctx context.Context, topic topicv1.Topic, partition int) (string, error) {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return "", err
	}
	last, err := lastOn(ctx, stream, b.Names.Partition(topic, partition, "*"))
	if err != nil {
		return "", ErrDown.Because(err)
	}
	if last == nil {
		return "", nil
	}
	return last.Header.Get(ResumeHeader), nil
}
