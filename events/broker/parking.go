package broker

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// An event of a topic with a history is parked without its data, which the log
// has. So the limit on a group's events also keeps it to a few megabytes.
const (
	parkedByPartition = 1000
	parkingBytes      = 256 << 20
)

// Parked is a message that a group gave up on.
type Parked struct {
	Sequence  uint64
	ID, Error string
	Type      topicv1.Type
	AID       idgen.AID // zero if it is about no archive
	At        time.Time
}

func parkedOf(msg *jetstream.RawStreamMsg) Parked {
	return Parked{
		Sequence: msg.Sequence, ID: msg.Header.Get(topicv1.IDHeader), Error: msg.Header.Get(topicv1.ErrorHeader),
		Type: topicv1.Type(msg.Header.Get(topicv1.TypeHeader)), AID: aidOf(msg.Header), At: msg.Time,
	}
}

// Parked returns up to limit of a group's parked messages that follow a sequence.
func (b *Broker) Parked(ctx context.Context, topic topicv1.Topic, group topicv1.Group, after uint64, limit int) ([]Parked, error) {
	_, parking, err := b.stream(ctx, b.Names.ParkingStream())
	if err != nil {
		return nil, err
	}
	return parkedOn(ctx, parking, b.Names.Parked(topic, group, "*"), after, limit)
}

func parkedOn(ctx context.Context, parking jetstream.Stream, subject string, after uint64, limit int) (found []Parked, err error) {
	err = each(ctx, parking, subject, after+1, func(msg *jetstream.RawStreamMsg) (bool, error) {
		found = append(found, parkedOf(msg))
		return len(found) < limit, nil
	})
	return found, err
}

// Recall makes the message of an event again, in at most room bytes. It returns nil if the log no longer has the event.
type Recall func(ctx context.Context, id string, room int) (*message.Message, error)

// Replay hands a group's parked messages to it again, and returns how many. An id picks one event.
func (b *Broker) Replay(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string, recall Recall) (int64, error) {
	return b.unpark(ctx, topic, group, id, func(l *link, msg *jetstream.RawStreamMsg) error {
		again := &nats.Msg{Subject: b.Names.Replayed(topic, group, lastToken(msg.Subject)), Data: msg.Data, Header: topicv1.EventHeaders(msg.Header)}
		if topic == topicv1.InteractionsTopic {
			again.Subject = b.Names.Subject(topic)
		} else if len(msg.Data) == 0 {
			m, err := recall(ctx, parkedOf(msg).ID, l.room())
			if m == nil {
				return err
			}
			again.Data, again.Header = m.Payload, topicv1.EventHeaders(headerOf(m))
		}
		if _, err := l.PublishMsg(ctx, again); err != nil {
			return ErrDown.Because(err)
		}
		return nil
	})
}

// Discard is like Replay, but drops the messages.
func (b *Broker) Discard(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string) (int64, error) {
	return b.unpark(ctx, topic, group, id, func(*link, *jetstream.RawStreamMsg) error { return nil })
}

func (b *Broker) unpark(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string, first func(*link, *jetstream.RawStreamMsg) error) (count int64, err error) {
	l, parking, err := b.stream(ctx, b.Names.ParkingStream())
	if err != nil {
		return 0, err
	}
	end := parking.CachedInfo().State.LastSeq // What fails again meanwhile stays parked.
	err = each(ctx, parking, b.Names.Parked(topic, group, "*"), 1, func(msg *jetstream.RawStreamMsg) (bool, error) {
		if msg.Sequence > end || id != "" && parkedOf(msg).ID != id {
			return msg.Sequence < end, nil
		}
		if err := first(l, msg); err != nil {
			return false, err
		}
		count++
		return true, erase(ctx, parking, msg.Sequence)
	})
	return count, err
}

// Sweep erases those that withdrawn picks of the messages that any group has
// parked on a partition, or is to replay. It looks at those that follow a
// sequence, and returns how far it got.
func (b *Broker) Sweep(ctx context.Context, topic topicv1.Topic, partition int, after uint64, withdrawn func([]Parked) ([]Parked, error)) (uint64, error) {
	const few = 100
	_, parking, err := b.stream(ctx, b.Names.ParkingStream())
	if err != nil {
		return 0, err
	}
	switch state := parking.CachedInfo().State; {
	case state.Msgs == 0 || state.LastSeq == after:
		return state.LastSeq, nil
	case state.LastSeq < after: // The broker has lost some.
		after = 0
	}
	for {
		found, err := parkedOn(ctx, parking, b.Names.Aside(topic, strconv.Itoa(partition)), after, few)
		if err != nil || len(found) == 0 {
			return after, err
		}
		after = found[len(found)-1].Sequence
		if found, err = withdrawn(found); err != nil {
			return 0, err
		}
		for _, m := range found {
			if err := erase(ctx, parking, m.Sequence); err != nil {
				return 0, err
			}
		}
	}
}

// erase overwrites a message, unless somebody else has just removed it.
func erase(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	err := stream.SecureDeleteMsg(ctx, sequence)
	if err == nil {
		return nil
	}
	// The client gives the broker's reason only as text.
	if _, lookup := stream.GetMsg(ctx, sequence); errors.Is(lookup, jetstream.ErrMsgNotFound) {
		return nil
	}
	return ErrDown.Because(err)
}

func lastToken(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }
