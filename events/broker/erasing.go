package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// TurnToErase waits until nobody else in this process is erasing, and reports false if ctx ends first.
// To overwrite a message JetStream rewrites a file of up to 8 MiB, and every other call waits behind the erasures in its queue.
func (b *Broker) TurnToErase(ctx context.Context) (done func(), ok bool) {
	if b.erasing.Acquire(ctx, 1) != nil {
		return nil, false
	}
	return func() { b.erasing.Release(1) }, true
}

// EraseNext erases at most one of an archive's messages, which it finds by their
// positions. Those must be in order. It returns the ones that the broker may still have.
func (p *Partition) EraseNext(ctx context.Context, aid idgen.AID, positions []eventlog.Position) (left []eventlog.Position, err error) {
	subject, from := p.subjectOf(aid), uint64(1)
	if p.erased.subject == subject && p.erased.position < positions[0] {
		from = p.erased.sequence
	}
	msg, err := seek(ctx, p.stream, subject, from, func(msg *jetstream.RawStreamMsg) bool { return positionOf(msg.Header) >= positions[0] })
	if msg == nil {
		return nil, err
	}
	i, listed := slices.BinarySearch(positions, positionOf(msg.Header))
	if !listed {
		return positions[i:], nil
	}
	if aidOf(msg.Header) == aid {
		p.erased.subject, p.erased.storedAt = subject, storedOf(msg)
		err = p.erase(ctx, msg)
	}
	return positions[i+1:], err
}

// Withdraw removes an archive's message from a topic with no history.
func (p *Partition) Withdraw(ctx context.Context, aid idgen.AID) error {
	msg, err := lastOn(ctx, p.stream, p.subjectOf(aid))
	if msg == nil {
		return err
	}
	return p.erase(ctx, msg)
}

func (p *Partition) erase(ctx context.Context, msg *jetstream.RawStreamMsg) error {
	if err := p.broker.confirm(ctx); err != nil {
		return err
	}
	if msg.Sequence > p.last {
		return ErrChanged
	}
	delete(p.ends, msg.Subject)
	if err := erase(ctx, p.stream, msg.Sequence, holdsText(p.topic, topicv1.Type(msg.Header.Get(topicv1.TypeHeader)))); err != nil || msg.Sequence != p.last {
		return err
	}
	last, err := lastOn(ctx, p.stream, p.prefix+"*")
	p.last = storedOf(last).sequence
	if p.last > msg.Sequence {
		return ErrChanged
	}
	return err
}

// Erasure is a note on the broker of archives whose messages are yet to be erased from a partition.
type Erasure struct {
	AIDs     []idgen.AID
	sequence uint64
}

func (b *Broker) erasingSubject(topic topicv1.Topic, partition int) string {
	return fmt.Sprintf("%s.erasing.%s.%d", b.Names, topic, partition)
}

// PostponeErasure stores a note, which outlasts this publisher.
func (p *Partition) PostponeErasure(ctx context.Context, aids []idgen.AID) error {
	note, err := json.Marshal(aids)
	if err != nil {
		return err
	}
	_, err = p.conn.Publish(ctx, p.erasing, note)
	return err
}

// NextErasure returns the oldest note, or nil.
func (p *Partition) NextErasure(ctx context.Context) (*Erasure, error) {
	parking, err := p.broker.stream(ctx, parkingTopic)
	if err != nil {
		return nil, err
	}
	msg, err := nextOn(ctx, parking, p.erasing, 1)
	if msg == nil {
		return nil, err
	}
	erasure := &Erasure{sequence: msg.Sequence}
	return erasure, json.Unmarshal(msg.Data, &erasure.AIDs)
}

// FinishErasure removes a note.
func (p *Partition) FinishErasure(ctx context.Context, erasure *Erasure) error {
	parking, err := p.broker.stream(ctx, parkingTopic)
	if err != nil {
		return err
	}
	return erase(ctx, parking, erasure.sequence, false)
}
