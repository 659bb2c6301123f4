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

// An archive's event is parked without its data, which a replay reads from the store.
// So the limit on the number of a group's parked events also keeps them to a few megabytes.
const (
	parkedByPartition = 1000
	parkingBytes      = 256 << 20
	parkedHeaderBytes = 512
)

// Parked is a message that a group gave up on.
type Parked struct {
	Sequence  uint64
	ID, Error string
	Type      topicv1.Type
	AID       idgen.AID // zero if it is about no archive
	At        time.Time
}

// parkedOf cuts the headers short: a subscriber wrote them, and may have made them large.
func parkedOf(msg *jetstream.RawStreamMsg) Parked {
	header := func(name string) string {
		text := msg.Header.Get(name)
		return strings.Clone(strings.ToValidUTF8(text[:min(len(text), parkedHeaderBytes)], "\uFFFD"))
	}
	return Parked{
		Sequence: msg.Sequence, ID: header(topicv1.IDHeader), Error: header(topicv1.ErrorHeader),
		Type: topicv1.Type(header(topicv1.TypeHeader)), AID: aidOf(msg.Header), At: msg.Time,
	}
}

// Parked returns up to limit of a group's parked messages that follow a sequence.
func (b *Broker) Parked(ctx context.Context, topic topicv1.Topic, group topicv1.Group, after uint64, limit int) ([]Parked, error) {
	parking, err := b.stream(ctx, parkingTopic)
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

// Recall makes the message of a parked event again, in at most room bytes. It returns nil if the event is superseded.
type Recall func(ctx context.Context, event Parked, room int) (*message.Message, error)

// Unparked counts the messages that a replay took out of the parking.
type Unparked struct{ Replayed, Superseded int64 }

// Replay hands a group's parked messages to it again, but for those that recall finds superseded. An id picks one event.
func (b *Broker) Replay(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string, recall Recall) (done Unparked, err error) {
	source, err := b.stream(ctx, topic)
	if err != nil {
		return done, err
	}
	_, err = b.unpark(ctx, topic, group, id, func(c *connection, msg *jetstream.RawStreamMsg) error {
		parked, partition := parkedOf(msg), lastToken(msg.Subject)
		again := &nats.Msg{Subject: b.Names.Replayed(topic, group, partition), Data: msg.Data, Header: topicv1.EventHeaders(msg.Header)}
		if topic == topicv1.InteractionsTopic {
			again.Subject = b.Names.Subject(topic)
		} else if parked.Type != topicv1.TypeResync {
			// The topic's end is read first. So whatever recall does not see yet is published past it, where the subscriber looks.
			end, err := source.Info(ctx)
			if err != nil {
				return ErrDown.Because(err)
			}
			m, err := recall(ctx, parked, c.room())
			if err != nil {
				return err
			}
			if m == nil {
				done.Superseded++
				return nil
			}
			again.Data, again.Header = m.Payload, topicv1.EventHeaders(headerOf(m))
			again.Header.Set(topicv1.KeyHeader, keyOf(topic, parked.AID))
			again.Header.Set(topicv1.CurrentThroughHeader, strconv.FormatUint(end.State.LastSeq, 10))
		}
		if _, err := c.PublishMsg(ctx, again); err != nil {
			return ErrDown.Because(err)
		}
		done.Replayed++
		return nil
	})
	return done, err
}

// Discard drops a group's parked messages, and returns how many. An id picks one event.
func (b *Broker) Discard(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string) (int64, error) {
	return b.unpark(ctx, topic, group, id, func(*connection, *jetstream.RawStreamMsg) error { return nil })
}

// unpark removes a group's parked messages, each after first has dealt with it.
func (b *Broker) unpark(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string, first func(*connection, *jetstream.RawStreamMsg) error) (count int64, err error) {
	parking, err := b.stream(ctx, parkingTopic)
	if err != nil {
		return 0, err
	}
	end := parking.CachedInfo().State.LastSeq // What fails again meanwhile stays parked.
	err = each(ctx, parking, b.Names.Parked(topic, group, "*"), 1, func(msg *jetstream.RawStreamMsg) (bool, error) {
		if msg.Sequence > end || id != "" && parkedOf(msg).ID != id {
			return msg.Sequence < end, nil
		}
		if err := first(parking.conn, msg); err != nil {
			return false, err
		}
		count++
		return true, erase(ctx, parking, msg.Sequence, holdsText(topic, parkedOf(msg).Type))
	})
	return count, err
}

// Sweep goes through the messages that any group has parked on a partition, or is to replay, and
// erases those that withdrawn picks. It starts after a sequence, and returns the one that it reached.
func (b *Broker) Sweep(ctx context.Context, topic topicv1.Topic, partition int, after uint64, withdrawn func([]Parked) ([]Parked, error)) (uint64, error) {
	const few = 100
	parking, err := b.stream(ctx, parkingTopic)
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
			if err := erase(ctx, parking, m.Sequence, holdsText(topic, m.Type)); err != nil {
				return 0, err
			}
		}
	}
}

// holdsText reports whether a message may have an archive's text. Only those are worth overwriting.
func holdsText(topic topicv1.Topic, kind topicv1.Type) bool {
	return topic.HasHistory() && kind != topicv1.TypeClosed
}

// erase removes a message, unless somebody else has just done so.
func erase(ctx context.Context, stream jetstream.Stream, sequence uint64, overwrite bool) error {
	remove := stream.DeleteMsg
	if overwrite {
		remove = stream.SecureDeleteMsg
	}
	err := remove(ctx, sequence)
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
