package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// graceRetentions is how many retentions an event is kept for a group that has not read it.
const graceRetentions = 2

// Trim drops a topic's old messages, but never a partition's last, from which the
// relay goes on after an outage of any length.
//
// JetStream's own expiry would let a group skip them unawares. Here a group that
// has not read them keeps them for a while, and is then marked as expired first.
func (b *Broker) Trim(ctx context.Context, topic topicv1.Topic) error {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return err
	}
	state, cut := stream.CachedInfo().State, uint64(0)
	if topic.HasHistory() {
		cut, err = firstSince(ctx, stream, b.Retention)
	} else if b.MaxTotals > 0 && state.Msgs > b.MaxTotals {
		cut = state.FirstSeq + state.Msgs - b.MaxTotals
	}
	if err != nil || cut <= state.FirstSeq || state.Msgs == 0 {
		return err
	}

	lasts := map[string]uint64{} // by the partition's subjects
	for partition := range b.Partitions {
		subjects := b.Names.Partition(topic, partition, "*")
		if last, err := lastOn(ctx, stream, subjects); err != nil {
			return err
		} else if last != nil {
			lasts[subjects] = last.Sequence
		}
	}
	if cut, err = b.spareUnread(ctx, stream, cut, lasts); err != nil {
		return err
	}

	if drops, err := dropsAny(ctx, stream, cut, lasts); err != nil || !drops {
		return err
	}
	if err := b.NoteTruncated(ctx, topic); err != nil {
		return err
	}

	// A purge by subject reads the whole stream from disk, so first drop all
	// that precedes every partition's last message, and use it only for the rest.
	all := cut
	for _, last := range lasts {
		all = min(all, last)
	}
	if err := dropBefore(ctx, stream, all); err != nil || all == cut {
		return err
	}
	for subjects, last := range lasts {
		first, err := nextOn(ctx, stream, subjects, all)
		if first != nil && first.Sequence < min(cut, last) {
			err = dropBefore(ctx, stream, min(cut, last), jetstream.WithPurgeSubject(subjects))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropsAny reports whether any message before a cut is not its partition's last.
func dropsAny(ctx context.Context, stream jetstream.Stream, cut uint64, lasts map[string]uint64) (bool, error) {
	for subjects, last := range lasts {
		first, err := nextOn(ctx, stream, subjects, 1)
		if err != nil || first != nil && first.Sequence < min(cut, last) {
			return err == nil, err
		}
	}
	return false, nil
}

// NoteTruncated marks a topic's stream as lacking the topic's first events, so that no new group takes it for whole.
func (b *Broker) NoteTruncated(ctx context.Context, topic topicv1.Topic) error {
	stream, err := b.stream(ctx, topic)
	if err != nil || metadataOf(stream)[topicv1.TruncatedKey] != "" {
		return err
	}
	return annotate(ctx, stream.conn, stream, truncatedNote(stream))
}

// truncatedNote takes its time from the broker's clock, as the times of consumers do.
func truncatedNote(stream jetstream.Stream) map[string]string {
	return map[string]string{topicv1.TruncatedKey: stream.CachedInfo().TimeStamp.Format(time.RFC3339Nano)}
}

// truncatedBy reports whether the stream lacked its topic's first events at a time.
func truncatedBy(stream jetstream.Stream, t time.Time) bool {
	since, err := time.Parse(time.RFC3339Nano, metadataOf(stream)[topicv1.TruncatedKey])
	return err == nil && since.Before(t)
}

// spareUnread moves a cut back to the first message that a group has yet to read, and expires the groups that are too late for that.
func (b *Broker) spareUnread(ctx context.Context, stream jetstream.Stream, cut uint64, lasts map[string]uint64) (uint64, error) {
	overdue, err := firstSince(ctx, stream, graceRetentions*b.Retention)
	if err != nil {
		return 0, err
	}
	overdue = min(overdue, cut)
	all, err := consumersOf(ctx, stream)
	if err != nil {
		return 0, err
	}
	for _, c := range all {
		switch unread, err := firstUnread(ctx, stream, c, lasts); {
		case err != nil:
			return 0, err
		case unread == 0:
		case unread >= overdue:
			cut = min(cut, unread)
		default:
			b.Log.Warn("a group has fallen behind the retention, and is stopped until it is reset", "group", topicv1.GroupOfConsumer(c.Name), "stream", c.Stream)
			if _, err := stream.PauseConsumer(ctx, c.Name, topicv1.Never); err != nil {
				return 0, err
			}
		}
	}
	return cut, nil
}

// firstSince returns the sequence from which on the stream's messages are younger than age.
func firstSince(ctx context.Context, stream jetstream.Stream, age time.Duration) (uint64, error) {
	state := stream.CachedInfo().State
	msg, err := seek(ctx, stream, ">", state.FirstSeq, func(msg *jetstream.RawStreamMsg) bool { return time.Since(msg.Time) < age })
	if msg == nil {
		return state.LastSeq + 1, err
	}
	return msg.Sequence, nil
}

// firstUnread returns the sequence of the first message that a consumer may still need and could lose, or zero.
func firstUnread(ctx context.Context, stream jetstream.Stream, c *jetstream.ConsumerInfo, lasts map[string]uint64) (unread uint64, err error) {
	if c.NumPending == 0 && c.NumAckPending == 0 || topicv1.Expired(c.Config.PauseUntil) {
		return 0, nil
	}
	done := c.Delivered.Stream
	if c.NumAckPending > 0 {
		done = c.AckFloor.Stream
	}
	subject := c.Config.FilterSubject
	if subject == "" { // With several filters it may need less, which errs on the safe side.
		subject = ">"
	}
	kept := slices.Collect(maps.Values(lasts))
	err = each(ctx, stream, subject, done+1, func(msg *jetstream.RawStreamMsg) (bool, error) {
		if !slices.Contains(kept, msg.Sequence) {
			unread = msg.Sequence
		}
		return unread == 0, nil
	})
	return unread, err
}
