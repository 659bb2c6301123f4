package relay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestEveryWayOfSubscribingRebuildsTheCSide(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		// The second instance takes no writes, and its broker must be complete too.
		s := servertest.Start(t, store, twoShards)
		other := servertest.Start(t, store, twoShards)
		var group, routed, streamed, first, second record
		for _, process := range []*record{&first, &second} {
			follow(t, configOf(t, s.Client, "search"), public, func(e topicv1.Event) error { return errors.Join(group.add(e), process.add(e)) })
		}
		route(t, configOf(t, other.Client, "feeds"), &routed)
		stream(t, other.Client, &streamed)

		w := newWorkload(s.Client, 1)
		w.run(t, 150)
		var snapshot []topicv1.Event
		var page restPage
		for page.Cursor == "" {
			var events []topicv1.Event
			page, events = get(t, s.Client, "/v1/events:snapshot?page_size=2&page_token="+page.NextPageToken)
			snapshot = append(snapshot, events...)
			w.run(t, 10)
		}
		w.run(t, 80)
		testenv.Eventually(t, func() error {
			if len(first.all()) > 0 && len(second.all()) > 0 {
				return nil
			}
			w.run(t, 5)
			return errors.New("one of the group's processes has all the work")
		})

		log := logOf(t, s.Client, public)
		w.rebuilds(t, log)
		for _, way := range []*record{&group, &routed, &streamed} {
			way.equal(t, log)
			w.rebuilds(t, way.all())
		}
		since, _ := pages(t, s.Client, public, page.Cursor)
		w.rebuilds(t, append(snapshot, since...))
	})
}

func route(t *testing.T, config subscriber.Config, into *record) {
	sub, err := subscriber.New(config)
	testenv.OK(t, err)
	router := message.NewDefaultRouter(nil)
	router.AddConsumerHandler("rebuild", string(public), sub, subscriber.Dispatch(
		subscriber.On(func(_ context.Context, e subscriber.Event[*topicv1.PublicArchive]) error {
			return into.add(topicv1.Event{Attributes: e.Attributes, Data: e.Data})
		}),
		subscriber.On(func(_ context.Context, e subscriber.Event[*topicv1.ClosedArchive]) error {
			return into.add(topicv1.Event{Attributes: e.Attributes, Data: e.Data})
		}),
	))
	done := make(chan error)
	go func() { done <- router.Run(t.Context()) }()
	t.Cleanup(func() { testenv.OK(t, errors.Join(<-done, sub.Close())) })
}

func stream(t *testing.T, c *servertest.Client, into *record) {
	pages, err := apiv1.NewEventServiceClient(c.Conn).StreamEvents(c.As(auth.Subscriber),
		&apiv1.StreamEventsRequest{Topic: string(public), Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	testenv.OK(t, err)
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		for page, err := pages.Recv(); err == nil; page, err = pages.Recv() {
			for _, e := range page.GetEvents() {
				event := topicv1.Event{Data: topicv1.Type(e.GetType()).NewData(), Attributes: topicv1.Attributes{
					ID: e.GetId(), Source: e.GetSource(), Type: topicv1.Type(e.GetType()), Subject: e.GetSubject(), Time: e.GetTime().AsTime(), Partition: int(e.GetPartition()),
				}}
				if err := errors.Join(proto.Unmarshal(e.GetDataBase64(), event.Data), into.add(event)); err != nil {
					t.Error(err)
				}
			}
		}
	})
}

func TestWhatTheTopicsSayOfAnArchivesLife(t *testing.T) {
	s := start(t)
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	id, staff := open(t, s.Client, "one"), s.Token(auth.Principal{Role: auth.Admin})
	creator := s.Token(auth.Principal{Role: auth.Creator, MID: 1})
	for _, call := range [][3]string{
		{creator, "PATCH /v1/archives/" + id, `{"title":"two"}`},
		{creator, "PATCH /v1/archives/" + id, `{"tags":["a"]}`},
		{staff, "POST /v1/archives/" + id + ":review", `{"revision":3,"verdict":"VERDICT_APPROVE"}`},
		{staff, "POST /v1/archives/" + id + ":lock", `{"reason":"why"}`},
		{staff, "POST /v1/archives/" + id + ":unlock", `{}`},
	} {
		testenv.Equal(t, call[1], s.REST(call[0], call[1], call[2], "traceparent: "+trace).Status, http.StatusOK)
	}

	var said []string
	for _, e := range append(logOf(t, s.Client, public), logOf(t, s.Client, topicv1.ProductionTopic)...) {
		switch d := e.Data.(type) {
		case *topicv1.PublicArchive:
			said = append(said, fmt.Sprintln(e.Type, d.GetCause(), d.GetTitle(), d.GetChangedFields(), d.GetFirstOpen(), e.TraceParent == trace))
		case *topicv1.ClosedArchive:
			said = append(said, fmt.Sprintln(e.Type, d.GetCause()))
		case *topicv1.ProductionArchive:
			said = append(said, fmt.Sprintln(e.Type, d.GetState(), d.GetTitle(), d.GetChangedFields(), d.GetLockReason()+"."))
		}
	}
	testenv.Equal(t, "the events", strings.Join(said, ""), `archive.opened CAUSE_APPROVAL one [] true false
archive.updated CAUSE_APPROVAL two [title tags] false true
archive.closed CAUSE_LOCK
archive.opened CAUSE_UNLOCK two [] false true
archive.submitted STATE_IN_REVIEW one [] .
archive.reviewed STATE_OPEN one [] .
archive.edited STATE_IN_REVIEW two [title] .
archive.edited STATE_IN_REVIEW two [tags] .
archive.reviewed STATE_OPEN two [] .
archive.state_changed STATE_LOCKED two [] why.
archive.state_changed STATE_OPEN two [] .
`)

	page, _ := get(t, s.Client, "/v1/events?topic=archive.public.v1")
	var closed cloudevents.Event
	var data map[string]string
	testenv.OK(t, errors.Join(json.Unmarshal(page.Events[2], &closed), closed.Validate(), closed.DataAs(&data)))
	testenv.Equal(t, "a closed event's fields", fmt.Sprint(slices.Sorted(maps.Keys(data))), "[aid bvid cause mid version]")
}

func TestStepsAreOnTheProductionTopicAlone(t *testing.T) {
	s := start(t, func(c *server.Config) { c.Flows = "../../deploy/flows.yaml" })
	var got record
	follow(t, configOf(t, s.Client, "search"), production, got.add)
	id := open(t, s.Client, "one")
	log := logOf(t, s.Client, production)
	got.equal(t, log)

	status := map[string]topicv1.StepStatus{}
	for _, e := range log {
		if change, ok := e.Data.(*topicv1.StepChange); ok && e.Type == topicv1.TypeStepChanged && e.Subject == id {
			for _, task := range change.GetTasks() {
				status[task.GetStep()] = task.GetStatus()
			}
		}
	}
	testenv.Equal(t, "the steps", fmt.Sprint(status),
		"map[copyright:STEP_STATUS_WAITING distribute:STEP_STATUS_BLOCKED review:STEP_STATUS_PASSED transcode:STEP_STATUS_WAITING]")
	testenv.Equal(t, "public events of an approved archive that is still in production", len(logOf(t, s.Client, public)), 0)
}

func TestTheFeedRefusesWhatItCannotHonour(t *testing.T) {
	s := start(t)
	open(t, s.Client, "one")
	_, cursor := pages(t, s.Client, public, "")
	for query, want := range map[string]int{
		"topic=archive.production.v1":          http.StatusForbidden,
		"topic=archive.public":                 http.StatusBadRequest,
		"":                                     http.StatusBadRequest,
		"topic=archive.public.v1&page_size=-1": http.StatusBadRequest,
		"topic=archive.public.v1&page_size=99999":                  http.StatusOK,
		"topic=archive.counts.v1&cursor=" + cursor:                 http.StatusBadRequest,
		"topic=archive.public.v1&cursor=" + cursor[:len(cursor)-1]: http.StatusBadRequest,
	} {
		testenv.Equal(t, query, s.REST(tokenOf(s.Client, "search"), "GET /v1/events?"+query, "").Status, want)
	}
}

func TestALongPollEndsWithAnEventOrAtShutdown(t *testing.T) {
	s := start(t)
	_, cursor := pages(t, s.Client, public, "now")
	poll := func() <-chan servertest.Reply {
		reply := make(chan servertest.Reply, 1)
		go func() {
			reply <- s.REST(tokenOf(s.Client, "search"), "GET /v1/events?topic=archive.public.v1&wait_seconds=50&cursor="+cursor, "")
		}()
		return reply
	}
	waiting := poll()
	open(t, s.Client, "awaited")
	if reply := <-waiting; !strings.Contains(reply.Body, "awaited") {
		t.Fatalf("the poll got %s", reply.Body)
	}

	_, cursor = pages(t, s.Client, public, "now")
	waiting = poll()
	for range 5 { // Work that the topic does not show must not end it.
		submit(t, s.Client, "unapproved")
	}
	s.Stop()
	testenv.Equal(t, "the status at shutdown", (<-waiting).Status, http.StatusOK)
}

// largest opens an archive at every limit, in the characters that take most room.
func largest(t *testing.T, c *servertest.Client) (id string, parts int) {
	t.Helper()
	text := func(n int) string { return strings.Repeat("𠮷", n) }
	changes := &apiv1.ArchiveChanges{Description: text(content.MaxDescription)}
	for i := range content.MaxTags {
		changes.Tags = append(changes.Tags, text(content.MaxTag-1)+string(rune(0x20000+i)))
	}
	for i := range archive.MaxParts {
		changes.Parts = append(changes.Parts, &apiv1.PartInput{Filename: text(archive.MaxFilename-1) + string(rune(0x20000+i)), Title: new(text(content.MaxTitle))})
	}
	id = submit(t, c, text(content.MaxTitle))
	_, err := c.Archives.EditArchive(c.Creator(1), &apiv1.EditArchiveRequest{
		Id: id, Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"description", "tags", "parts"}},
	})
	testenv.OK(t, err)
	approve(t, c, id, 2)
	return id, archive.MaxParts
}

func dial(t *testing.T, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, options...)
	testenv.OK(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	testenv.OK(t, err)
	return js
}

func TestStockClientsReadTheLargestArchive(t *testing.T) {
	s := start(t)
	id, parts := largest(t, s.Client)
	js := dial(t, brokerOf(t, s.Client), nats.Token(tokenOf(s.Client, "search", string(topicv1.ProductionTopic))))
	for stream, events := range map[string]int{"GAOJIAN_ARCHIVE_PUBLIC_V1": 1, "GAOJIAN_ARCHIVE_PRODUCTION_V1": 3} {
		consumer, err := js.CreateOrUpdateConsumer(t.Context(), stream, jetstream.ConsumerConfig{Durable: "search"})
		testenv.OK(t, err)
		var event cloudevents.Event
		for range events {
			msg, err := consumer.Next()
			testenv.OK(t, err)
			testenv.OK(t, errors.Join(json.Unmarshal(msg.Data(), &event), event.Validate(), msg.DoubleAck(t.Context())))
			testenv.Equal(t, "the message id", msg.Headers().Get(topicv1.IDHeader), event.ID())
		}
		var data struct{ Parts []struct{ Title string } }
		testenv.OK(t, event.DataAs(&data))
		testenv.Equal(t, "the subject", event.Subject(), id)
		testenv.Equal(t, "the parts", len(data.Parts), parts)
	}
	testenv.Equal(t, "events in the feed", len(logOf(t, s.Client, topicv1.ProductionTopic)), 3)
}

func TestInteractionsCountOnceAndTheCountsTopicKeepsTheLatest(t *testing.T) {
	s := start(t)
	shown, hidden := open(t, s.Client, "shown"), submit(t, s.Client, "hidden")
	batch := func(name string, delta int) string {
		return fmt.Sprintf(`{"batch_id":%q,"interactions":[{"aid":%s,"kind":"KIND_VIEW","delta":%d},{"aid":%s,"kind":"KIND_VIEW","delta":1}]}`, name, shown, delta, hidden)
	}
	service := s.Token(auth.Principal{Role: auth.Service})
	js := dial(t, brokerOf(t, s.Client), nats.Token(service))
	send := func(bodies ...string) {
		for _, body := range bodies {
			_, err := js.Publish(t.Context(), "gaojian.interactions.v1", []byte(body))
			testenv.OK(t, err)
		}
	}
	var told record
	follow(t, configOf(t, s.Client, "ranking"), topicv1.CountsTopic, told.add)
	expect := func(views, held int64) {
		t.Helper()
		testenv.Eventually(t, func() error {
			all := told.all()
			n, err := s.Broker.Messages(t.Context(), topicv1.CountsTopic)
			if len(all) == 0 || all[len(all)-1].Data.(*topicv1.Counts).GetView() != views || n != held {
				return fmt.Errorf("the broker holds %d (%w), and told %v", n, err, all)
			}
			return nil
		})
		testenv.Equal(t, "events in the feed", int64(len(logOf(t, s.Client, topicv1.CountsTopic))), held)
	}

	testenv.Equal(t, "the status", s.REST(service, "POST /v1/interactions", batch("a", 1)).Status, http.StatusOK)
	expect(1, 1)
	send(batch("a", 1), "not a batch", batch("b", 10), batch("b", 10), `{"specversion":"1.0","data":`+batch("c", 100)+`}`)
	encoded := cloudevents.New()
	testenv.OK(t, encoded.SetData("application/json", []byte(batch("d", 1000))))
	text, err := json.Marshal(encoded)
	testenv.OK(t, err)
	send(string(text))
	awaitGroup(t, s.Client, "gaojian", 0, 1)
	expect(1111, 1)

	_, err = s.Archives.DeleteArchive(s.Creator(1), &apiv1.DeleteArchiveRequest{Id: shown})
	testenv.OK(t, err)
	expect(1111, 0)
	_, err = s.Archives.RestoreArchive(s.Creator(1), &apiv1.RestoreArchiveRequest{Id: shown})
	testenv.OK(t, err)
	expect(1111, 1)
	for _, e := range told.all() {
		testenv.Equal(t, "the archive", strconv.FormatInt(e.Data.(*topicv1.Counts).GetAid(), 10), shown)
	}
}

func TestAPurgeErasesTheArchiveFromEveryTopic(t *testing.T) {
	s := start(t)
	const title = "to-be-forgotten"
	follow(t, configOf(t, s.Client, "search"), public, func(e topicv1.Event) error {
		if e.Type == topicv1.TypeOpened {
			return subscriber.ErrPermanent
		}
		return nil
	})
	kept, id, unseen := open(t, s.Client, "kept"), open(t, s.Client, title), submit(t, s.Client, title)
	awaitGroup(t, s.Client, "search", 0, 2)
	for _, id := range []string{id, unseen} {
		_, err := s.Archives.DeleteArchive(s.Creator(1), &apiv1.DeleteArchiveRequest{Id: id})
		testenv.OK(t, err)
		_, err = s.Archives.PurgeArchive(s.Creator(1), &apiv1.PurgeArchiveRequest{Id: id})
		testenv.OK(t, err)
	}
	awaitGroup(t, s.Client, "search", 0, 1)

	testenv.Eventually(t, func() error {
		dir := os.DirFS(filepath.Join(s.Config.DataDir, "broker"))
		return fs.WalkDir(dir, ".", func(path string, _ fs.DirEntry, err error) error {
			if text, _ := fs.ReadFile(dir, path); bytes.Contains(text, []byte(title)) {
				return fmt.Errorf("the title is in %s", path)
			}
			return err
		})
	})
	for _, topic := range []topicv1.Topic{public, production} {
		var late record
		follow(t, configOf(t, s.Client, "late"), topic, late.add)
		testenv.Eventually(t, func() error {
			if !slices.ContainsFunc(late.all(), func(e topicv1.Event) bool {
				return e.Subject == id && strings.Contains(fmt.Sprint(e.Data), "CAUSE_PURGE")
			}) {
				return fmt.Errorf("%s does not announce the purge", topic)
			}
			return nil
		})
		for _, e := range append(logOf(t, s.Client, topic), late.all()...) {
			if strings.Contains(fmt.Sprint(e.Data), title) || topic == public && e.Subject != kept && (e.Subject != id || e.Type != topicv1.TypeClosed) {
				t.Errorf("%s still tells %v", topic, e)
			}
		}
	}
}

// A relay that comes back from an outage must not publish what its instance remembers from before a purge.
func TestMemoryDoesNotOutlastAnotherInstancesPurge(t *testing.T) {
	t.Parallel()
	const title = "to-be-forgotten"
	store := testenv.SQLite(t)
	s, other := servertest.Start(t, store, oneShard), servertest.Start(t, store, oneShard)
	shard := s.Store.Shards()[0]
	submit(t, s.Client, "published")
	before, err := feed.Read(t.Context(), shard, production, eventlog.Mark{}, 100)
	testenv.OK(t, err)

	id := submit(t, s.Client, title)
	_, err = other.Archives.DeleteArchive(other.Creator(1), &apiv1.DeleteArchiveRequest{Id: id})
	testenv.OK(t, err)
	_, err = other.Archives.PurgeArchive(other.Creator(1), &apiv1.PurgeArchiveRequest{Id: id})
	testenv.OK(t, err)
	testenv.Eventually(t, func() error {
		page, err := feed.ReadRecent(t.Context(), shard, production, before.Next, 100)
		if len(page.Events) == 0 || strings.Contains(fmt.Sprint(page.Events[0].Data), title) {
			return fmt.Errorf("the relay would publish %v (%w)", page.Events, err)
		}
		return nil
	})
}
