package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

const (
	// KeyMetadata is what ends the subject of a message to publish. Messages with one key stay in order.
	KeyMetadata = "key"
	// ResyncKey is the key of a message that tells subscribers to start over.
	ResyncKey = "resync"
	// ResumeHeader says where to go on publishing if its message is the last that the broker has.
	ResumeHeader = "Gaojian-Resume"

	// headerRoom is more than the headers of any message take.
	headerRoom = 2 << 10
)

// ErrChanged means that a partition is no longer as this publisher left it: the
// broker has lost or erased its last message, or another has published since.
var ErrChanged = errors.New("the partition has changed")

// Partition is a Watermill publisher for one partition of a topic, and for one
// goroutine. After any error it must be opened again.
//
// It has no checkpoint but its messages, so none can outlive them.
type Partition struct {
	// Resume is the ResumeHeader of the last message when it was opened, or "" if there was none.
	Resume string
	// Created is when its stream was made. No group is older.
	Created time.Time

	broker  *Broker
	link    *link
	session uint64
	stream  jetstream.Stream
	topic   topicv1.Topic
	prefix  string // of its subjects
	last    stored
	// salt follows message ids after a resync, when the broker must not take them for repeats.
	salt string
}

var _ message.Publisher = (*Partition)(nil)

type stored struct {
	subject  string
	sequence uint64
}

// Open finds where a partition ends.
func (b *Broker) Open(ctx context.Context, topic topicv1.Topic, partition int) (*Partition, error) {
	l, stream, err := b.stream(ctx, b.Names.Stream(topic))
	if err != nil {
		return nil, err
	}
	p := &Partition{
		broker: b, link: l, session: l.prepared.Load(), stream: stream, topic: topic, prefix: b.Names.Partition(topic, partition, ""),
		Created: stream.CachedInfo().Created,
	}
	if stream.CachedInfo().State.Msgs == 0 {
		return p, nil
	}
	last, err := stream.GetLastMsgForSubject(ctx, p.prefix+"*")
	if err == nil {
		p.Resume, p.last = last.Header.Get(ResumeHeader), stored{last.Subject, last.Sequence}
		if last, err = stream.GetLastMsgForSubject(ctx, p.prefix+ResyncKey); err == nil {
			p.salt = "+" + strconv.FormatUint(last.Sequence, 10)
		}
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, err
	}
	return p, nil
}

// Room returns the largest payload that the broker takes.
func (p *Partition) Room() int { return int(p.link.Conn().MaxPayload()) - headerRoom }

// Publish stores the messages, many to a round trip, within the first one's context.
//
// The first goes alone, on condition that the partition's last message is still
// there. The last goes alone too, so it is stored only if all are. Between them
// a message is sent only once those before it with its key are stored.
func (p *Partition) Publish(topic string, messages ...*message.Message) error {
	if topicv1.Topic(topic) != p.topic {
		return fmt.Errorf("this publisher is for %s, not %s", p.topic, topic)
	}
	var waves [][]*nats.Msg
	next := map[string]int{} // the first wave that a subject is not in
	for i, m := range messages {
		msg, wave := p.encode(m), len(waves)
		if i == 0 && p.last.sequence != 0 {
			msg.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, p.last.subject)
			msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(p.last.sequence, 10))
		}
		if i > 0 && i < len(messages)-1 {
			wave = max(next[msg.Subject], 1)
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave], next[msg.Subject] = append(waves[wave], msg), wave+1
	}
	for _, wave := range waves {
		if err := p.send(messages[0].Context(), wave); err != nil {
			return err
		}
	}
	return nil
}

func (p *Partition) encode(m *message.Message) *nats.Msg {
	msg := &nats.Msg{Subject: p.prefix + m.Metadata[KeyMetadata], Data: m.Payload, Header: nats.Header{jetstream.MsgIDHeader: {m.UUID + p.salt}}}
	for name, value := range m.Metadata {
		if name != KeyMetadata {
			msg.Header[name] = []string{value}
		}
	}
	return msg
}

func (p *Partition) send(ctx context.Context, wave []*nats.Msg) (err error) {
	if p.link.session() != p.session {
		return ErrChanged
	} else if err := ctx.Err(); err != nil { // The lease may be another's by now.
		return err
	}
	acks := make([]jetstream.PubAckFuture, len(wave))
	for i, msg := range wave {
		// The client's own retry could land after a later message.
		if acks[i], err = p.link.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
	}
	for i, future := range acks {
		select {
		case ack := <-future.Ok():
			if !ack.Duplicate {
				p.last = stored{wave[i].Subject, ack.Sequence}
			}
		case err := <-future.Err():
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
				return ErrChanged
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Close implements message.Publisher. The connection is the broker's.
func (*Partition) Close() error { return nil }

// Reconnected reports whether the connection was lost since the partition was opened.
func (p *Partition) Reconnected() bool { return p.link.session() != p.session }

// Check returns ErrChanged if the broker no longer has the last message.
func (p *Partition) Check(ctx context.Context) error {
	if p.last.sequence == 0 {
		return nil
	}
	msg, err := p.stream.GetMsg(ctx, p.last.sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && msg.Subject != p.last.subject {
		return ErrChanged
	}
	return err
}

// Erase overwrites a key's messages on the broker's disk, parked ones included, but for the event with one id.
func (p *Partition) Erase(ctx context.Context, key, except string) error {
	erase := func(stream jetstream.Stream, subject string) error {
		return each(ctx, stream, subject, 1, func(msg *jetstream.RawStreamMsg) (bool, error) {
			if except != "" && eventID(msg.Header) == except {
				return true, nil
			}
			if p.last == (stored{msg.Subject, msg.Sequence}) {
				p.session = 0 // It no longer knows where the partition ends.
			}
			return true, stream.SecureDeleteMsg(ctx, msg.Sequence)
		})
	}
	n := p.broker.Names
	_, parking, err := p.broker.stream(ctx, n.ParkingStream())
	if err != nil {
		return err
	}
	// In the order in which a message travels, so that none slips past.
	return errors.Join(erase(p.stream, p.prefix+key), erase(parking, n.Parked(p.topic, "*", key)), erase(parking, n.Replayed(p.topic, "*", key)))
}

func eventID(header nats.Header) string { return header.Get(topicv1.IDHeader) }

func lastToken(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }
