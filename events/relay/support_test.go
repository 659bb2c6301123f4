package relay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const public = topicv1.PublicTopic

func twoShards(c *server.Config) { c.Shards, c.MergeWindow = 2, 100*time.Millisecond }

func start(t *testing.T, changes ...func(*server.Config)) *servertest.Server {
	t.Helper()
	t.Parallel()
	return servertest.Start(t, testenv.SQLite(t), append(changes, twoShards)...)
}

func await[T any](t *testing.T, signal <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-signal:
	case <-time.After(30 * time.Second):
		t.Fatal("gave up waiting for a signal")
	}
	return got
}

func tokenOf(c *servertest.Client, team string, topics ...string) string {
	return c.Token(auth.Principal{Role: auth.Subscriber, Subject: team, Topics: topics})
}

func brokerOf(t *testing.T, c *servertest.Client) (url string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		resp, err := apiv1.NewTopicServiceClient(c.Conn).ListTopics(c.As(auth.Admin), new(apiv1.ListTopicsRequest))
		if url = resp.GetBroker(); err == nil && (url == "" || resp.GetTopics()[0].Messages == nil) {
			return errors.New("the broker is not up")
		}
		return err
	})
	return url
}

func configOf(t *testing.T, c *servertest.Client, group topicv1.Group) subscriber.Config {
	t.Helper()
	team, _, _ := strings.Cut(string(group), "+")
	return subscriber.Config{
		URL: brokerOf(t, c), Token: tokenOf(c, team, string(topicv1.ProductionTopic)), Group: group,
		Backoff: time.Millisecond, Takeover: time.Second, Logger: testenv.Logger(t),
	}
}

// follow runs a process of a group until the test ends or stop is called.
func follow(t *testing.T, config subscriber.Config, topic topicv1.Topic, handle func(topicv1.Event) error) (stop func()) {
	t.Helper()
	sub, err := subscriber.New(config)
	testenv.OK(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := sub.Run(ctx, topic, subscriber.Dispatch(func(_ context.Context, e topicv1.Event) (bool, error) {
			return true, handle(e)
		})); err != nil && ctx.Err() == nil {
			t.Errorf("group %s: %v", config.Group, err)
		}
	})
	stop = func() { cancel(); running.Wait(); _ = sub.Close() }
	t.Cleanup(stop)
	return stop
}

// record is what a consumer has been told, without repeats.
type record struct {
	mu      sync.Mutex
	events  []topicv1.Event
	seen    map[string]bool
	repeats int
}

func (r *record) add(e topicv1.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	if r.seen[e.ID] {
		r.repeats++
	} else {
		r.seen[e.ID], r.events = true, append(r.events, e)
	}
	return nil
}

func (r *record) all() []topicv1.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

func (r *record) await(t *testing.T, n int) []topicv1.Event {
	t.Helper()
	// Patience starts again with each step forward, since an election or a takeover may come before any.
	for had := len(r.all()); had != n; had = len(r.all()) {
		testenv.Eventually(t, func() error {
			if got := len(r.all()); got == had {
				return fmt.Errorf("the consumer has %d events, want %d", got, n)
			}
			return nil
		})
	}
	return r.all()
}

// equal waits until the record has exactly the events of the log, with each archive's in order.
func (r *record) equal(t *testing.T, log []topicv1.Event) {
	t.Helper()
	byArchive := func(a, b topicv1.Event) int { return strings.Compare(a.Subject, b.Subject) }
	got, want := r.await(t, len(log)), slices.Clone(log)
	slices.SortStableFunc(got, byArchive)
	slices.SortStableFunc(want, byArchive)
	for i := range want {
		if got[i].Attributes != want[i].Attributes || !proto.Equal(got[i].Data, want[i].Data) {
			t.Fatalf("event %d is %v, want %v", i, got[i], want[i])
		}
	}
}

type restPage struct {
	Events        []json.RawMessage
	Cursor        string
	NextPageToken string `json:"next_page_token"`
}

func get(t *testing.T, c *servertest.Client, path string) (page restPage, events []topicv1.Event) {
	t.Helper()
	reply := c.REST(tokenOf(c, "reader", string(topicv1.ProductionTopic)), "GET "+path, "")
	if reply.Status != http.StatusOK {
		t.Fatalf("%s: %d %s", path, reply.Status, reply.Body)
	}
	testenv.OK(t, json.Unmarshal([]byte(reply.Body), &page))
	for _, text := range page.Events {
		event, err := topicv1.Decode(text)
		testenv.OK(t, err)
		events = append(events, event)
	}
	return page, events
}

// pages reads the feed to its end.
func pages(t *testing.T, c *servertest.Client, topic topicv1.Topic, cursor string) (all []topicv1.Event, end string) {
	t.Helper()
	for {
		page, events := get(t, c, "/v1/events?page_size=23&topic="+string(topic)+"&cursor="+cursor)
		all, cursor = append(all, events...), page.Cursor
		if len(events) == 0 {
			return all, cursor
		}
	}
}

func logOf(t *testing.T, c *servertest.Client, topic topicv1.Topic) []topicv1.Event {
	t.Helper()
	all, _ := pages(t, c, topic, "")
	return all
}

func submit(t *testing.T, c *servertest.Client, title string) string {
	t.Helper()
	made, err := c.Archives.SubmitArchive(c.Creator(1), &apiv1.SubmitArchiveRequest{Title: title, Parts: []*apiv1.PartInput{{Filename: "secret.mp4"}}})
	testenv.OK(t, err)
	return strconv.FormatInt(made.GetArchive().GetAid(), 10)
}

func approve(t *testing.T, c *servertest.Client, id string, revision int32) {
	t.Helper()
	_, err := c.Archives.ReviewArchive(c.As(auth.Reviewer), &apiv1.ReviewArchiveRequest{Id: id, Revision: revision, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	testenv.OK(t, err)
}

func open(t *testing.T, c *servertest.Client, title string) string {
	t.Helper()
	id := submit(t, c, title)
	approve(t, c, id, 1)
	return id
}

func lock(t *testing.T, c *servertest.Client, id string) {
	t.Helper()
	_, err := c.Archives.LockArchive(c.As(auth.Admin), &apiv1.LockArchiveRequest{Id: id, Reason: "secret"})
	testenv.OK(t, err)
}

func purge(t *testing.T, c *servertest.Client, id string) {
	t.Helper()
	_, err := c.Archives.DeleteArchive(c.Creator(1), &apiv1.DeleteArchiveRequest{Id: id})
	testenv.OK(t, err)
	_, err = c.Archives.PurgeArchive(c.Creator(1), &apiv1.PurgeArchiveRequest{Id: id})
	testenv.OK(t, err)
}

func retitle(t *testing.T, c *servertest.Client, id, title string) {
	t.Helper()
	_, err := c.Archives.EditArchive(c.Creator(1), &apiv1.EditArchiveRequest{
		Id: id, Changes: &apiv1.ArchiveChanges{Title: title}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"title"}},
	})
	testenv.OK(t, err)
}

func batchOf(name, id string) []byte {
	return fmt.Appendf(nil, `{"batch_id":%q,"interactions":[{"aid":%s,"kind":"KIND_VIEW","delta":1}]}`, name, id)
}

func awaitViews(t *testing.T, c *servertest.Client, id string, want int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		now, err := c.Archives.GetArchive(c.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id})
		if got := now.GetCounts().GetView(); got != want {
			return fmt.Errorf("the archive has %d views (%w), want %d", got, err, want)
		}
		return nil
	})
}

func alarmOf(t *testing.T, s *servertest.Server, name alarm.Name) error {
	t.Helper()
	for _, reading := range s.Alarms.Read(t.Context()) {
		if reading.Name == name {
			return reading.Cause
		}
	}
	t.Fatalf("there is no alarm %q", name)
	return nil
}

// stopped waits for an alarm, and returns what it says.
func stopped(t *testing.T, s *servertest.Server, name alarm.Name) (why string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		cause := alarmOf(t, s, name)
		if cause == nil {
			return fmt.Errorf("the alarm %q is silent", name)
		}
		why = cause.Error()
		return nil
	})
	return why
}

// workload makes random changes, and knows which titles were approved.
type workload struct {
	*servertest.Client
	random   *rand.Rand
	ids      []string
	approved map[string]bool
	titles   int
}

func newWorkload(c *servertest.Client, seed uint64) *workload {
	return &workload{Client: c, random: rand.New(rand.NewPCG(seed, 1)), approved: map[string]bool{}}
}

func (w *workload) run(t *testing.T, steps int) {
	t.Helper()
	creator, staff := w.Creator(1), w.As(auth.Admin)
	for range steps {
		w.titles++
		title := fmt.Sprint("稿件 <", w.titles, ">")
		if len(w.ids) < 3 || w.random.IntN(12) == 0 {
			w.ids = append(w.ids, submit(t, w.Client, title))
			continue
		}
		id := w.ids[w.random.IntN(len(w.ids))]
		edit := func(field string, changes *apiv1.ArchiveChanges) (*apiv1.ArchiveChange, error) {
			return w.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: id, Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}})
		}
		var err error
		switch n := w.random.IntN(24); {
		case n < 9:
			var now *apiv1.Archive
			now, err = w.Archives.GetArchive(staff, &apiv1.GetArchiveRequest{Id: id})
			testenv.OK(t, err)
			review := &apiv1.ReviewArchiveRequest{Id: id, Revision: now.GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}
			if n == 0 {
				review.Verdict, review.Reason = apiv1.Verdict_VERDICT_REJECT, "secret"
			}
			if _, err = w.Archives.ReviewArchive(staff, review); err == nil && n > 0 {
				w.approved[now.GetTitle()] = true
			}
		case n < 14:
			_, err = edit("title", &apiv1.ArchiveChanges{Title: title})
		case n == 14:
			_, err = edit("visibility", &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE})
		case n < 17:
			_, err = edit("visibility", &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC})
		case n == 17:
			_, err = w.Archives.LockArchive(staff, &apiv1.LockArchiveRequest{Id: id, Reason: "secret"})
		case n < 20:
			_, err = w.Archives.UnlockArchive(staff, &apiv1.UnlockArchiveRequest{Id: id})
		case n == 20:
			_, err = w.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: id})
		case n < 23:
			_, err = w.Archives.RestoreArchive(creator, &apiv1.RestoreArchiveRequest{Id: id})
		default:
			_, err = w.Archives.DiscardEdit(creator, &apiv1.DiscardEditRequest{Id: id})
		}
		if code := status.Code(err); code != codes.FailedPrecondition && code != codes.Aborted {
			testenv.OK(t, err)
		}
	}
}

// rebuilds waits until a consumer that knows only these events has what the C side has.
func (w *workload) rebuilds(t *testing.T, events []topicv1.Event) {
	t.Helper()
	built := map[string]*apiv1.PublicArchive{}
	for _, e := range events {
		text, err := e.AppendData(nil)
		testenv.OK(t, err)
		view := new(apiv1.PublicArchive)
		testenv.OK(t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, view))
		built[e.Subject] = view
		if e.Type == topicv1.TypeClosed {
			delete(built, e.Subject)
		} else if !w.approved[view.GetTitle()] || strings.Contains(string(text), "secret") {
			t.Fatalf("the public topic has text that was not approved: %s", text)
		}
	}
	if len(built) == 0 || len(built) == len(w.ids) {
		t.Fatalf("%d of %d archives are open, which proves little", len(built), len(w.ids))
	}
	testenv.Eventually(t, func() error {
		for _, id := range w.ids {
			view, err := w.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id})
			if err == nil {
				view.Counts = nil
			}
			if !proto.Equal(view, built[id]) {
				return fmt.Errorf("the C side has %v (%w), and the consumer %v", view, err, built[id])
			}
		}
		return nil
	})
}
