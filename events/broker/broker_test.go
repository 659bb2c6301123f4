package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

const public = topicv1.PublicTopic

// emptyStore is a store that has nothing but its name.
type emptyStore struct{ Store }

func (emptyStore) ID() control.StoreID                              { return "store" }
func (emptyStore) Lineage(context.Context) (control.Lineage, error) { return "store", nil }

func (emptyStore) Groups(context.Context, topicv1.Topic) ([]topicv1.Group, error) { return nil, nil }
func (emptyStore) HasEventsBefore(context.Context, time.Time) bool                { return false }

func start(t *testing.T) *Broker {
	t.Helper()
	t.Parallel()
	b, err := New(Config{
		Dir: t.TempDir(), Partitions: 2, Retention: time.Hour, MaxTotals: 10, Log: testenv.Logger(t),
		Store: emptyStore{},
	})
	testenv.OK(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = b.Run(t.Context()) })
	t.Cleanup(running.Wait)
	<-b.Ready()
	return b
}

func open(t *testing.T, b *Broker, topic topicv1.Topic, partition int) *Partition {
	t.Helper()
	p, err := b.Open(t.Context(), topic, partition)
	testenv.OK(t, err)
	return p
}

// publish sends an event of each archive in turn, at the positions that follow one.
func publish(t *testing.T, p *Partition, after int, aids ...idgen.AID) error {
	var messages []*message.Message
	for i, aid := range aids {
		m := message.NewMessageWithContext(t.Context(), "", nil)
		m.Metadata[topicv1.AIDHeader] = aid.String()
		if p.topic.HasHistory() {
			m.Metadata[PositionHeader] = fmt.Sprint(after + i + 1)
		}
		messages = append(messages, m)
	}
	return p.Publish(string(p.topic), messages...)
}

// held returns the positions of each archive's messages on a partition, in the broker's order.
func held(t *testing.T, p *Partition) map[idgen.AID][]eventlog.Position {
	t.Helper()
	all := map[idgen.AID][]eventlog.Position{}
	testenv.OK(t, each(t.Context(), p.stream, p.prefix+"*", 1, func(msg *jetstream.RawStreamMsg) (bool, error) {
		all[aidOf(msg.Header)] = append(all[aidOf(msg.Header)], positionOf(msg.Header))
		return true, nil
	}))
	return all
}

func eraseAll(t *testing.T, p *Partition, aid idgen.AID, positions []eventlog.Position) {
	t.Helper()
	for len(positions) > 0 {
		var err error
		positions, err = p.EraseNext(t.Context(), aid, positions)
		testenv.OK(t, err)
	}
}

func TestAPartitionHasEachEventOnceOnFewSubjectsUntilItIsErased(t *testing.T) {
	b, random := start(t), rand.New(rand.NewPCG(1, 2))
	log, want := make([]idgen.AID, 3000), map[idgen.AID][]eventlog.Position{}
	for i := range log {
		log[i] = 1 + idgen.AID(random.IntN(1+random.IntN(1000)))
		want[log[i]] = append(want[log[i]], eventlog.Position(i+1))
	}
	var p *Partition
	for at := 0; at < len(log); at += 250 { // Each publisher repeats some of the one before.
		from := max(at-random.IntN(200), 0)
		p = open(t, b, public, 0)
		testenv.OK(t, publish(t, p, from, log[from:at+250]...))
		testenv.OK(t, publish(t, open(t, b, public, 1), at, log[at:at+50]...))
	}
	testenv.Equal(t, "the events", fmt.Sprint(held(t, p)), fmt.Sprint(want))
	info, err := p.stream.Info(t.Context())
	testenv.OK(t, err)
	testenv.Equal(t, "the subjects", info.State.NumSubjects, 2<<bucketBits)

	for _, aid := range []idgen.AID{log[len(log)-1], log[0], 1, 2, 500, 5000} {
		// The log also has entries that the topic does not tell of.
		eraseAll(t, p, aid, slices.Concat([]eventlog.Position{-1}, want[aid], []eventlog.Position{9999}))
		delete(want, aid)
	}
	testenv.Equal(t, "the events after erasing", fmt.Sprint(held(t, p)), fmt.Sprint(want))
	testenv.OK(t, publish(t, p, len(log), 1, 2, 1))
}

func TestAFrozenPublisherCannotBringBackAPurgedEvent(t *testing.T) {
	b := start(t)
	const other, purged = 1, 2
	frozen := open(t, b, public, 0)
	testenv.OK(t, publish(t, frozen, 0, other))

	successor := open(t, b, public, 0)
	testenv.OK(t, publish(t, successor, 1, purged))
	eraseAll(t, successor, purged, []eventlog.Position{2})
	testenv.OK(t, publish(t, successor, 2, purged))

	// It may wake in the middle of a batch, or before one.
	late := &nats.Msg{Subject: frozen.subjectOf(purged), Header: nats.Header{}}
	expect(late, frozen.ends[late.Subject].sequence)
	testenv.Is(t, frozen.send(t.Context(), []*nats.Msg{late}), ErrChanged)
	testenv.OK(t, publish(t, frozen, 1, purged))
	testenv.Is(t, publish(t, frozen, 3, other), ErrChanged)
	testenv.Equal(t, "the events", fmt.Sprint(held(t, successor)), "map[1:[1] 2:[3]]")
}

func TestOnlyTheNewestTotalsThatAllHaveReadAreKept(t *testing.T) {
	b := start(t)
	quiet, busy := open(t, b, topicv1.CountsTopic, 0), open(t, b, topicv1.CountsTopic, 1)
	_, err := busy.stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "ranking"})
	testenv.OK(t, err)
	testenv.OK(t, publish(t, quiet, 0, 100, 101))
	for aid := range idgen.AID(30) {
		testenv.OK(t, publish(t, busy, 0, aid+1))
	}
	trimmed := func() [2]int {
		testenv.OK(t, b.Trim(t.Context(), topicv1.CountsTopic))
		return [2]int{len(held(t, quiet)), len(held(t, busy))}
	}
	testenv.Equal(t, "totals that a group has yet to read", trimmed(), [2]int{2, 30})
	testenv.OK(t, busy.stream.DeleteConsumer(t.Context(), "ranking"))
	testenv.Equal(t, "totals", trimmed(), [2]int{1, 10})
}

func TestAGroupThatFillsItsParkingLeavesRoomForOthers(t *testing.T) {
	b := start(t)
	js := open(t, b, public, 0).conn
	park := func(group topicv1.Group) error {
		_, err := js.Publish(t.Context(), b.Names.Parked(public, group, "0"), nil)
		return err
	}
	for range parkedByPartition {
		testenv.OK(t, park("broken"))
	}
	if park("broken") == nil {
		t.Error("a group parked past its limit")
	}
	testenv.OK(t, park("search"))
	kept, err := b.Discard(t.Context(), public, "broken", "")
	testenv.OK(t, err)
	testenv.Equal(t, "parked events", kept, parkedByPartition)
}
