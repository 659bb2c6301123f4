package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// The relay's own headers.
const (
	// PositionHeader is the event's position in its shard's log, on a topic with a history.
	PositionHeader = "Gaojian-Position"
	// ResumeHeader says where to go on publishing if its message is the last that the broker has.
	ResumeHeader = "Gaojian-Resume"
)

const (
	// A partition's archives share 2^bucketBits subjects, since JetStream keeps an index of all subjects in memory.
	bucketBits = 5
	// headerRoom is more than the headers of any message take.
	headerRoom = 2 << 10
)

// ErrChanged means that a partition is no longer as this publisher left it: the
// broker has lost or dropped a message, or another has published since.
var ErrChanged = errors.New("the partition has changed")

// Partition is a Watermill publisher for one partition of a topic, and for one
// goroutine. After any error it must be opened again.
//
// It has no checkpoint but its messages, so none can outlive them. On a topic
// with a history, each is stored only on condition that its subject still ends
// as the publisher knows it. So a subject holds positions in order, once each and
// with no hole, even if a publisher goes on after another has taken its place.
type Partition struct {
	// Resume is the ResumeHeader of the last message when it was opened, or "" if there was none.
	Resume string
	// LastID is the id of that message's event.
	LastID string
	// Created is when its stream was made. No group is older.
	Created time.Time
	// Emptied says that the stream replaced an unrelated store's, whose events groups may hold.
	Emptied bool

	broker  *Broker
	conn    *connection
	session uint64
	stream  jetstream.Stream
	topic   topicv1.Topic
	prefix  string              // of its subjects
	erasing string              // the subject of its Erasure notes
	last    uint64              // the sequence of its last message
	ends    map[string]storedAt // the last message of each subject that has been looked up
	// erased is the message that was last erased. The search for the next starts there.
	erased struct {
		subject string
		storedAt
	}
}

var _ message.Publisher = (*Partition)(nil)

// storedAt is where a message stands in its stream, and in its shard's log.
type storedAt struct {
	sequence uint64
	position eventlog.Position
}

func storedOf(msg *jetstream.RawStreamMsg) storedAt {
	if msg == nil {
		return storedAt{}
	}
	return storedAt{msg.Sequence, positionOf(msg.Header)}
}

// Open finds where a partition ends.
func (b *Broker) Open(ctx context.Context, topic topicv1.Topic, partition int) (*Partition, error) {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return nil, err
	}
	p := &Partition{
		broker: b, conn: stream.conn, session: stream.conn.prepared.Load(), stream: stream, topic: topic,
		prefix: b.Names.Partition(topic, partition, ""), ends: map[string]storedAt{}, erasing: b.erasingSubject(topic, partition),
		Created: stream.CachedInfo().Created, Emptied: metadataOf(stream)[emptiedKey] != "",
	}
	last, err := lastOn(ctx, stream, p.prefix+"*")
	if last == nil {
		return p, err
	}
	p.Resume, p.LastID, p.last = last.Header.Get(ResumeHeader), last.Header.Get(topicv1.IDHeader), last.Sequence
	if last.Subject == p.prefix+topicv1.ResyncKey {
		err = dropBefore(ctx, stream, p.last, jetstream.WithPurgeSubject(p.prefix+"*")) // The messages before a resync are of a history that was lost.
	}
	return p, err
}

// Room returns the largest payload that the broker takes.
func (p *Partition) Room() int { return p.conn.room() }

func (p *Partition) subjectOf(aid idgen.AID) string { return p.prefix + keyOf(p.topic, aid) }

// keyOf returns the end of the subject of an archive's messages. A topic with no history needs one for each archive.
func keyOf(topic topicv1.Topic, aid idgen.AID) string {
	if !topic.HasHistory() {
		return aid.String()
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	return strconv.FormatUint(uint64(aid)*goldenRatio>>(64-bucketBits), 10)
}

// Publish stores those of the messages that the broker lacks, many to a round
// trip, within the first one's context. A message with no aid is a resync, and
// stands in place of all before it once the partition is opened again.
//
// Messages go in waves, each of which is stored before the next is sent. The first message
// goes alone, on condition that the whole partition ends as it did. The last goes alone too,
// so it is stored only if all are. No wave has two messages on one subject.
func (p *Partition) Publish(topic string, messages ...*message.Message) error {
	if topicv1.Topic(topic) != p.topic {
		return fmt.Errorf("this publisher is for %s, not %s", p.topic, topic)
	}
	var waves [][]*nats.Msg
	next := map[string]int{} // the first wave that a subject is not in
	for i, m := range messages {
		msg, wave := p.encode(m), len(waves)
		if stored, err := p.has(m.Context(), msg); err != nil {
			return err
		} else if stored {
			continue
		}
		if wave > 0 && i < len(messages)-1 {
			wave = max(next[msg.Subject], 1)
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave], next[msg.Subject] = append(waves[wave], msg), wave+1
	}
	for i, wave := range waves {
		if i == 0 {
			wave[0].Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, p.prefix+"*")
			expect(wave[0], p.last)
		} else if p.topic.HasHistory() {
			for _, msg := range wave {
				expect(msg, p.ends[msg.Subject].sequence)
			}
		}
		if err := p.send(messages[0].Context(), wave); err != nil {
			return err
		}
	}
	return nil
}

func expect(msg *nats.Msg, last uint64) {
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
}

func (p *Partition) encode(m *message.Message) *nats.Msg {
	msg := &nats.Msg{Subject: p.prefix + topicv1.ResyncKey, Data: m.Payload, Header: headerOf(m)}
	if aid := aidOf(msg.Header); aid != 0 {
		msg.Subject = p.subjectOf(aid)
	}
	return msg
}

// has reports whether the message's subject has reached its position already.
func (p *Partition) has(ctx context.Context, msg *nats.Msg) (bool, error) {
	position := positionOf(msg.Header)
	if position == 0 {
		return false, nil
	}
	end, known := p.ends[msg.Subject]
	if !known && p.last != 0 {
		last, err := lastOn(ctx, p.stream, msg.Subject)
		if err != nil {
			return false, err
		}
		end = storedOf(last)
		p.ends[msg.Subject] = end
	}
	return end.position >= position, nil
}

func (p *Partition) send(ctx context.Context, wave []*nats.Msg) (err error) {
	if p.Reconnected() {
		return ErrChanged
	} else if err := ctx.Err(); err != nil { // Another instance may hold the partition's lease by now.
		return err
	}
	if err := p.broker.confirm(ctx); err != nil {
		return err
	}
	acks := make([]jetstream.PubAckFuture, len(wave))
	for i, msg := range wave {
		// The client's own retry could land after a later message.
		if acks[i], err = p.conn.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
	}
	for _, future := range acks {
		select {
		case ack := <-future.Ok():
			p.last = max(p.last, ack.Sequence)
			if p.topic.HasHistory() {
				p.ends[future.Msg().Subject] = storedAt{ack.Sequence, positionOf(future.Msg().Header)}
			}
		case err := <-future.Err():
			// A replicated stream has a code of its own for a rival's message that is still on its way.
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok &&
				(refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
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
func (p *Partition) Reconnected() bool {
	return p.conn.session() != p.session || p.conn.Conn().IsClosed()
}

// Check returns ErrChanged if the partition no longer ends as it did.
func (p *Partition) Check(ctx context.Context) error {
	if err := p.broker.confirm(ctx); err != nil {
		return err
	}
	last, err := lastOn(ctx, p.stream, p.prefix+"*")
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && storedOf(last).sequence != p.last {
		return ErrChanged
	}
	return err
}
