package relay_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func asService(t *testing.T, s *servertest.Server) jetstream.JetStream {
	t.Helper()
	return dial(t, brokerOf(t, s.Client), nats.Token(s.Token(auth.Principal{Role: auth.Service})))
}

func flood(t *testing.T, js jetstream.JetStream, body []byte, times int) {
	t.Helper()
	for range times {
		_, err := js.PublishAsync(interactions, body)
		testenv.OK(t, err)
	}
	await(t, js.PublishAsyncComplete())
}

func TestMalformedBatchesNeverStopCounting(t *testing.T) {
	s := start(t)
	id, js := open(t, s.Client, "one"), asService(t, s)
	flood(t, js, []byte("not a batch"), 2100)
	send(t, js, "good", id, 1)
	awaitViews(t, s.Client, id, 1)
	awaitGroup(t, s.Client, "gaojian", 0, 2100)
	testenv.OK(t, alarmOf(t, s, "interactions"))
}

func TestRefusedBatchesAreDroppedAloudOnceThereIsNoRoomForThem(t *testing.T) {
	url := servertest.NATS(t)
	s, js := start(t, on(url)), dial(t, url)
	id := open(t, s.Client, "one")
	brokerOf(t, s.Client)
	for i := range 10_000 {
		_, err := js.PublishAsync(fmt.Sprint("gaojian.parked.interactions_v1.gaojian.", i%10), nil, jetstream.WithStallWait(time.Minute))
		testenv.OK(t, err)
	}
	await(t, js.PublishAsyncComplete())
	flood(t, js, []byte("not a batch"), 5)
	send(t, js, "good", id, 1)
	awaitViews(t, s.Client, id, 1)
	awaitGroup(t, s.Client, "gaojian", 0, 10_000)
	contains(t, stopped(t, s, "interactions"), "further ones are dropped")
}

func TestAFullBacklogRefusesBatchesAndDropsNone(t *testing.T) {
	url := servertest.NATS(t)
	js := dial(t, url)
	s := start(t, on(url), func(c *server.Config) { c.Roles = []server.Role{server.API} }) // Nothing counts.
	brokerOf(t, s.Client)
	stream, err := js.Stream(t.Context(), "GAOJIAN_INTERACTIONS_V1")
	testenv.OK(t, err)
	config := stream.CachedInfo().Config
	testenv.Equal(t, "the limit", config.MaxBytes, 256<<20)
	_, err = js.Publish(t.Context(), interactions, make([]byte, 2<<20))
	contains(t, fmt.Sprint(err), "size exceeds")

	config.MaxBytes = 2 << 20
	_, err = js.UpdateStream(t.Context(), config)
	testenv.OK(t, err)
	batch := bytes.Repeat([]byte(" "), 600<<10)
	for range 3 {
		testenv.OK(t, alarmOf(t, s, "broker"))
		_, err = js.Publish(t.Context(), interactions, batch)
		testenv.OK(t, err)
	}
	_, err = js.Publish(t.Context(), interactions, batch)
	contains(t, fmt.Sprint(err), "maximum bytes")
	contains(t, stopped(t, s, "interactions"), "full with 3 uncounted batches")
}

func TestABatchIsAcknowledgedOnlyOnceItIsSynced(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a file that cannot be synced")
	}
	s := start(t)
	js := asService(t, s)
	unsyncable := filepath.Join(s.Config.DataDir, "broker/jetstream/$G/streams/GAOJIAN_INTERACTIONS_V1/msgs/unsyncable")
	testenv.OK(t, os.Symlink(os.DevNull, unsyncable))
	_, err := js.Publish(t.Context(), interactions, batchOf("batch", "1"))
	contains(t, fmt.Sprint(err), "could not store the message on its disk")
	testenv.OK(t, os.Remove(unsyncable))
	send(t, js, "batch", "1", 1)
}

func TestAShardThatCannotBeMergedOrPublishedRaisesAlarms(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	writer := servertest.Start(t, store, oneShard, func(c *server.Config) { c.Roles = []server.Role{server.Writer} })
	submit(t, writer.Client, "one")
	home, err := writer.Store.Control().Placement(t.Context(), 0)
	testenv.OK(t, err)
	projectionstest.Exec(t, home.URL, "UPDATE texts SET position = -position", "ALTER TABLE journal RENAME TO journal_away")
	s := servertest.Start(t, store, oneShard)
	contains(t, stopped(t, s, "merge"), "merging the interactions of shard 0")
	contains(t, stopped(t, s, "topics"), "lacks a text")
	projectionstest.Exec(t, home.URL, "UPDATE texts SET position = -position", "ALTER TABLE journal_away RENAME TO journal")
	testenv.Eventually(t, func() error { return errors.Join(alarmOf(t, s, "merge"), alarmOf(t, s, "topics")) })
}
