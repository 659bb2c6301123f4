package subscriber_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

const (
	topic                        = topicv1.PublicTopic
	names      topicv1.Namespace = "test"
	group      topicv1.Group     = "search"
	partitions                   = 2
)

// fixture is a plain NATS server with a topic's streams, and none of Gaojian's server.
type fixture struct {
	*testing.T
	server *server.Server
	js     jetstream.JetStream
}

// start makes the topic's stream with more metadata, given as names and values.
func start(t *testing.T, notes ...string) *fixture {
	t.Helper()
	t.Parallel()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	testenv.OK(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	testenv.Equal(t, "the broker is ready", s.ReadyForConnections(time.Minute), true)
	conn, err := nats.Connect("", nats.InProcessServer(s))
	testenv.OK(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	testenv.OK(t, err)

	metadata := map[string]string{topicv1.PartitionsKey: strconv.Itoa(partitions)}
	for i := 0; i < len(notes); i += 2 {
		metadata[notes[i]] = notes[i+1]
	}
	for _, config := range []jetstream.StreamConfig{
		{Name: names.Stream(topic), Subjects: []string{names.Subject(topic) + ".>"}, Metadata: metadata},
		{Name: names.ParkingStream(), Subjects: []string{"test.parked.>", "test.replay.>"}, Retention: jetstream.WorkQueuePolicy},
	} {
		config.Storage = jetstream.MemoryStorage
		_, err := js.CreateStream(t.Context(), config)
		testenv.OK(t, err)
	}
	return &fixture{T: t, server: s, js: js}
}

// event returns the message of a version of an archive. Its id is "aid-version".
func (f *fixture) event(kind topicv1.Type, aid, version int) *nats.Msg {
	f.Helper()
	id, subject := fmt.Sprintf("%d-%d", aid, version), strconv.Itoa(aid)
	data, err := topicv1.Event{Attributes: topicv1.Attributes{ID: id, Type: kind, Subject: subject}, Data: kind.NewData()}.Encode()
	testenv.OK(f, err)
	return &nats.Msg{
		Subject: names.Partition(topic, aid%partitions, subject), Data: data,
		Header: nats.Header{topicv1.IDHeader: {id}, topicv1.TypeHeader: {string(kind)}, topicv1.AIDHeader: {subject}},
	}
}

func (f *fixture) send(msg *nats.Msg) (sequence uint64) {
	f.Helper()
	ack, err := f.js.PublishMsg(f.Context(), msg)
	testenv.OK(f, err)
	return ack.Sequence
}

func (f *fixture) publish(aid, version int) (sequence uint64) {
	f.Helper()
	return f.send(f.event(topicv1.TypeOpened, aid, version))
}

func (f *fixture) connect(config subscriber.Config) *subscriber.Subscriber {
	f.Helper()
	config.Options, config.Prefix, config.Group = []nats.Option{nats.InProcessServer(f.server)}, names, group
	config.Backoff, config.Logger = time.Millisecond, testenv.Logger(f)
	s, err := subscriber.New(config)
	testenv.OK(f, err)
	f.Cleanup(func() { _ = s.Close() })
	return s
}

// run handles events with a function of their ids, and reports those that it handled without an error.
func (f *fixture) run(config subscriber.Config, handle func(id string) error) (handled <-chan string, stop func()) {
	f.Helper()
	s, done := f.connect(config), make(chan string, 1000)
	var running sync.WaitGroup
	running.Go(func() {
		err := s.Run(f.Context(), topic, subscriber.Dispatch(func(_ context.Context, e topicv1.Event) (bool, error) {
			err := handle(e.ID)
			if err == nil {
				done <- e.ID
			}
			return true, err
		}))
		if err != nil {
			f.Errorf("Run: %v", err)
		}
	})
	stop = func() {
		_ = s.Close()
		running.Wait()
	}
	f.Cleanup(stop)
	return done, stop
}

func succeed(string) error { return nil }

func (f *fixture) next(from <-chan string) string {
	f.Helper()
	select {
	case id := <-from:
		return id
	case <-time.After(time.Minute):
		f.Fatal("no event came")
		return ""
	}
}

// parked returns the headers of the last event that the group has parked on a partition, or nil.
func (f *fixture) parked(partition string) nats.Header {
	f.Helper()
	parking, err := f.js.Stream(f.Context(), names.ParkingStream())
	testenv.OK(f, err)
	if parking.CachedInfo().State.Msgs == 0 {
		return nil
	}
	msg, err := parking.GetLastMsgForSubject(f.Context(), names.Parked(topic, group, partition))
	testenv.OK(f, err)
	return msg.Header
}
