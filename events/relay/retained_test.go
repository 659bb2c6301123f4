package relay_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/relay"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func oneShard(c *server.Config) { c.Shards = 1 }

func TestTheBrokerTellsWhatItHoldsPastAPosition(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), oneShard)
	newWorkload(s.Client, 5).run(t, 80)
	log := logOf(t, s.Client, production)
	end, _ := topics.ParseID(log[len(log)-1].ID)
	testenv.Eventually(t, func() error {
		if last, err := s.Relay.LastRetained(t.Context(), production, 0); last == nil || last.Position < end.Position {
			return fmt.Errorf("the broker has reached %v (%w), want %v", last, err, end)
		}
		return nil
	})

	middle, _ := topics.ParseID(log[20].ID)
	var held record
	for event, err := range s.Relay.Retained(t.Context(), production, 0, middle.Position) {
		testenv.OK(t, errors.Join(err, held.add(event)))
	}
	held.equal(t, log[21:])

	s.Stop()
	_, err := s.Relay.LastRetained(t.Context(), production, 0)
	testenv.Is(t, err, broker.ErrDown)
	err = nil
	for _, failure := range s.Relay.Retained(t.Context(), production, 0, 0) {
		err = failure
	}
	testenv.Is(t, err, broker.ErrDown)
}

func TestTheBrokerKeepsALostHistoryUntilItIsSalvaged(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), oneShard, func(c *server.Config) {
		c.BrokerURL, c.TopicRetention, c.Roles = servertest.NATS(t), time.Second, []server.Role{server.API}
	})
	store, err := dbproxy.Open(t.Context(), s.Store.Control(), slog.New(slog.DiscardHandler), nil)
	testenv.OK(t, err)
	t.Cleanup(func() { testenv.OK(t, store.Close()) })
	store.SetSalvage(func(_ context.Context, _ *dbproxy.Shard, era eventlog.Era, _ dbproxy.Witness) error {
		if era == 0 {
			return nil
		}
		return errors.New("not yet")
	})
	var relaying sync.WaitGroup
	t.Cleanup(relaying.Wait)
	relaying.Go(func() { _ = (&relay.Relay{Store: store, Broker: s.Broker, Log: s.Log}).Run(t.Context()) })

	var got record
	config := configOf(t, s.Client, "search")
	config.Token = ""
	follow(t, config, production, got.add)
	open(t, s.Client, "one")
	got.await(t, 2)
	testenv.OK(t, store.Shards()[0].ReportLoss(t.Context(), 0))
	before, err := s.Broker.Messages(t.Context(), production)
	testenv.OK(t, err)
	time.Sleep(2 * s.Config.TopicRetention)
	after, err := s.Broker.Messages(t.Context(), production)
	testenv.OK(t, err)
	testenv.Equal(t, "the events held after twice the retention", after, before)
}
