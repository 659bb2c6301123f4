package broker

import (
	"context"
	"errors"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// grace is how many retentions an event is kept for a group that has not read it.
const grace = 2

// Trim drops the partition's messages that are past the retention, but never its
// last, from which the relay goes on after an outage of any length.
//
// JetStream's own expiry would let a group skip them unawares. Here a group that
// has not read them keeps them for a while, and is then marked as expired first.
func (p *Partition) Trim(ctx context.Context) error {
	cut, err := p.firstSince(ctx, time.Now().Add(-p.broker.Retention))
	if err != nil || cut == 0 {
		return err
	}
	overdue, err := p.firstSince(ctx, time.Now().Add(-grace*p.broker.Retention))
	if err != nil {
		return err
	}
	all, err := consumersOf(ctx, p.stream)
	if err != nil {
		return err
	}
	for _, c := range all {
		switch unread, err := p.firstUnread(ctx, c); {
		case err != nil:
			return err
		case unread == 0:
		case unread >= overdue:
			cut = min(cut, unread)
		default:
			p.broker.Log.Warn("a group has fallen behind the retention, and is stopped until it is reset", "group", topicv1.GroupOfConsumer(c.Name), "topic", p.topic)
			if _, err := p.stream.PauseConsumer(ctx, c.Name, topicv1.Never); err != nil {
				return err
			}
		}
	}
	return p.dropBefore(ctx, cut)
}

// firstSince returns the sequence that parts the partition's messages stored before a
// time from the rest and from its last, or zero if there are none before.
func (p *Partition) firstSince(ctx context.Context, t time.Time) (uint64, error) {
	first, err := p.next(ctx, p.prefix+"*", 1)
	if err != nil || first == nil || first.Sequence >= p.last.sequence || !first.Time.Before(t) {
		return 0, err
	}
	older := sort.Search(int(p.last.sequence-first.Sequence), func(i int) bool {
		var msg *jetstream.RawStreamMsg
		if err == nil {
			msg, err = p.next(ctx, p.prefix+"*", first.Sequence+uint64(i))
		}
		return msg == nil || !msg.Time.Before(t)
	})
	return first.Sequence + uint64(older), err
}

// firstUnread returns the sequence of the partition's first message that a consumer may still need, or zero.
func (p *Partition) firstUnread(ctx context.Context, c *jetstream.ConsumerInfo) (uint64, error) {
	subject, filters := p.prefix+"*", c.Config.FilterSubjects
	if c.Config.FilterSubject != "" {
		filters = []string{c.Config.FilterSubject}
	}
	if c.NumPending == 0 && c.NumAckPending == 0 || topicv1.Expired(c.Config.PauseUntil) ||
		len(filters) > 0 && !slices.ContainsFunc(filters, func(f string) bool { return server.SubjectsCollide(f, subject) }) {
		return 0, nil
	}
	if len(filters) == 1 && strings.HasPrefix(filters[0], p.prefix) {
		subject = filters[0]
	}
	done := c.Delivered.Stream
	if c.NumAckPending > 0 {
		done = c.AckFloor.Stream
	}
	msg, err := p.next(ctx, subject, done+1)
	// The last message stays, so a group that lacks only that has lost nothing.
	if msg == nil || msg.Sequence >= p.last.sequence {
		return 0, err
	}
	return msg.Sequence, nil
}

// next returns the first message on a subject from a sequence on, or nil.
func (p *Partition) next(ctx context.Context, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	msg, err := p.stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = nil
	}
	return msg, err
}

// DropEarlier removes all of the partition's messages but its last.
func (p *Partition) DropEarlier(ctx context.Context) error { return p.dropBefore(ctx, p.last.sequence) }

func (p *Partition) dropBefore(ctx context.Context, sequence uint64) error {
	if sequence <= 1 { // To JetStream these mean everything.
		return nil
	}
	return p.stream.Purge(ctx, jetstream.WithPurgeSubject(p.prefix+"*"), jetstream.WithPurgeSequence(sequence))
}
