package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func awaitHeld(t *testing.T, s *servertest.Server, most int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if held, err := s.Broker.Messages(t.Context(), production); err != nil || held == 0 || held > most {
			return fmt.Errorf("the broker holds %d events (%w)", held, err)
		}
		return nil
	})
}

func join(t *testing.T, config subscriber.Config) error {
	t.Helper()
	sub, err := subscriber.New(config)
	testenv.OK(t, err)
	defer sub.Close()
	_, err = sub.Subscribe(t.Context(), string(production))
	return err
}

func TestAGroupThatFallsBehindTheRetentionIsTold(t *testing.T) {
	s := start(t, func(c *server.Config) { c.TopicRetention = time.Second })
	stopped := configOf(t, s.Client, "stopped")
	testenv.OK(t, join(t, stopped))
	stuck, err := subscriber.New(configOf(t, s.Client, "stuck"))
	testenv.OK(t, err)
	defer stuck.Close()
	ended := make(chan error, 1)
	go func() {
		ended <- stuck.Run(t.Context(), production, func(*message.Message) error { time.Sleep(100 * time.Millisecond); return subscriber.ErrOutage })
	}()
	awaitGroup(t, s.Client, "stuck", 0, 0)

	open(t, s.Client, "missed")
	testenv.Is(t, await(t, ended), subscriber.ErrExpired)
	awaitHeld(t, s, 1)
	testenv.Is(t, join(t, stopped), subscriber.ErrExpired)
	contains(t, s.CLI("groups"), "expired")
	late := configOf(t, s.Client, "late")
	late.Start = subscriber.From(time.Now().Add(-time.Minute))
	testenv.Is(t, join(t, late), subscriber.ErrExpired)

	late.Start = subscriber.Start{}
	testenv.Is(t, join(t, late), subscriber.ErrTruncated)
	late.Start = subscriber.FromOldest()
	testenv.OK(t, join(t, late))
	testenv.Equal(t, "groups that lack events", strings.Count(s.CLI("groups"), "lacks the oldest"), 0)
	stock := dial(t, late.URL, nats.Token(tokenOf(s.Client, "stock", string(production))))
	_, err = stock.CreateConsumer(t.Context(), "GAOJIAN_ARCHIVE_PRODUCTION_V1", jetstream.ConsumerConfig{Durable: "stock"})
	testenv.OK(t, err)
	testenv.Equal(t, "groups that lack events", strings.Count(s.CLI("groups"), "lacks the oldest"), 1)

	contains(t, s.CLI("groups", "reset", "stopped", "--to", "beginning"), "take a snapshot")
	var got record
	follow(t, stopped, production, got.add)
	got.await(t, 1)
}

func TestANewBrokerOfAnOldStoreRefusesAGroupThatWantsTheBeginning(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	s := servertest.Start(t, store, twoShards)
	submit(t, s.Client, "old")
	testenv.OK(t, join(t, configOf(t, s.Client, "early")))
	time.Sleep(time.Second)
	s = servertest.Start(t, store, twoShards, func(c *server.Config) { c.TopicRetention = time.Second })
	testenv.Is(t, join(t, configOf(t, s.Client, "late")), subscriber.ErrTruncated)
}

func TestANewGroupGetsTheTotalsThatTheBrokerHasKept(t *testing.T) {
	s := start(t)
	id := open(t, s.Client, "one")
	send(t, asService(t, s), "batch", id, 1)
	testenv.OK(t, s.Broker.NoteTruncated(t.Context(), topicv1.CountsTopic))
	var got record
	follow(t, configOf(t, s.Client, "ranking"), topicv1.CountsTopic, got.add)
	got.await(t, 1)
	contains(t, s.CLI("groups"), "lacks the oldest")
}

func TestAnOutageLongerThanTheRetentionLeavesNoGap(t *testing.T) {
	t.Parallel()
	store, dir := testenv.SQLite(t), t.TempDir()
	serve := func(retention time.Duration) *servertest.Server {
		return servertest.Start(t, store, twoShards, func(c *server.Config) { c.DataDir, c.TopicRetention = dir, retention })
	}
	// One partition has an event before the outage, and the other has none.
	s, got := serve(time.Hour), new(record)
	stop := follow(t, configOf(t, s.Client, "search"), production, got.add)
	submit(t, s.Client, "before")
	got.await(t, 1)
	awaitGroup(t, s.Client, "search", 0, 0)
	stop()
	s.Stop()

	// Another instance, with a broker of its own, takes writes meanwhile.
	const retention = 3 * time.Second
	other := servertest.Start(t, store, twoShards)
	newWorkload(other.Client, 4).run(t, 40)
	time.Sleep(retention)

	s = serve(retention)
	follow(t, configOf(t, s.Client, "search"), production, got.add)
	got.equal(t, logOf(t, s.Client, production))
	awaitHeld(t, s, 2)
	testenv.OK(t, join(t, configOf(t, s.Client, "search")))
}
