package relay_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestTheTopicGoesOnWhileALongHistoryIsErased(t *testing.T) {
	t.Parallel()
	const edits = 150
	store, url := testenv.SQLite(t), servertest.NATS(t)
	s := servertest.Start(t, store, oneShard, on(url))
	id := submit(t, s.Client, "to-be-forgotten")
	for i := range edits {
		retitle(t, s.Client, id, fmt.Sprint("to-be-forgotten ", i))
	}
	awaitHeld := func(want int64) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if held, err := s.Broker.Messages(t.Context(), production); held != want {
				return fmt.Errorf("the broker has %d events (%w), want %d", held, err, want)
			}
			return nil
		})
	}
	awaitHeld(1 + edits)

	// One subscriber gets the relay's requests in the order in which it made them.
	conn, requests := dial(t, url).Conn(), make(chan *nats.Msg, 2*edits)
	for _, subject := range []string{"$JS.API.STREAM.MSG.DELETE.GAOJIAN_ARCHIVE_PRODUCTION_V1", "gaojian.archive.production.v1.>"} {
		_, err := conn.ChanSubscribe(subject, requests)
		testenv.OK(t, errors.Join(err, conn.Flush()))
	}
	purge(t, s.Client, id)
	before := 0
	for await(t, requests).Header.Get(topicv1.TypeHeader) != string(topicv1.TypePurged) {
		before++
	}
	if before > edits/2 {
		t.Errorf("the purge's event waited for %d requests", before)
	}

	s.Stop()
	s = servertest.Start(t, store, oneShard, on(url))
	awaitHeld(1)
}

func TestTheTopicsGoOnWhileOthersKeepTheBrokerErasing(t *testing.T) {
	s := start(t)
	var got record
	follow(t, configOf(t, s.Client, "audit"), production, got.add)
	id := submit(t, s.Client, "to-be-forgotten")
	got.await(t, 1)

	done, _ := s.Broker.TurnToErase(t.Context())
	purge(t, s.Client, id)
	testenv.Eventually(t, func() error {
		if !slices.ContainsFunc(got.all(), func(e topicv1.Event) bool { return e.Type == topicv1.TypePurged }) {
			return errors.New("the purge has not been announced")
		}
		return nil
	})
	if held, err := s.Broker.Messages(t.Context(), production); held < 2 {
		t.Errorf("the lane erased out of turn: %d events are left (%v)", held, err)
	}
	done()
	awaitHeld(t, s, 1)
}

// It is not parallel, since it counts the process's allocations.
func TestAPageReadsLittleMoreThanItHolds(t *testing.T) {
	s := servertest.Start(t, testenv.SQLite(t), oneShard, func(c *server.Config) { c.Roles = []server.Role{server.Writer} })
	submit(t, s.Client, "small")
	id, _ := largest(t, s.Client)
	for i := range 24 {
		retitle(t, s.Client, id, strings.Repeat("x", i+1))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	page, err := feed.Read(t.Context(), s.Store.Shards()[0], production, eventlog.Mark{}, 1000)
	runtime.ReadMemStats(&after)
	testenv.OK(t, err)
	testenv.Equal(t, "the events", len(page.Events), 3)
	if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; mib > 20 {
		t.Errorf("a page with one large archive took %d MiB", mib)
	}
}
