package relay_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAReplayDeliversNothingThatIsSuperseded(t *testing.T) {
	s := start(t)
	var got record
	var mended atomic.Bool
	handle := func(e topicv1.Event) error {
		if e.Type == topicv1.TypeOpened && !mended.Load() {
			return subscriber.ErrPermanent
		}
		return got.add(e)
	}
	config := configOf(t, s.Client, "search")
	stop := follow(t, config, public, handle)
	stays, before, after := open(t, s.Client, "stays"), open(t, s.Client, "locked before the replay"), open(t, s.Client, "locked after it")
	retitle(t, s.Client, stays, "not approved")
	lock(t, s.Client, before)
	got.await(t, 1)
	awaitGroup(t, s.Client, "search", 0, 3)
	stop()

	mended.Store(true)
	said := s.CLI("groups", "replay", "search")
	contains(t, said, "Replayed 2")
	contains(t, said, "Dropped 1")
	lock(t, s.Client, after)
	awaitGroup(t, s.Client, "search", 3, 0)
	follow(t, config, public, handle)
	awaitGroup(t, s.Client, "search", 0, 0)

	var told []string
	for _, e := range got.all() {
		told = append(told, fmt.Sprint(e.Type, " ", e.Subject))
	}
	want := []string{"archive.opened " + stays, "archive.closed " + before, "archive.closed " + after}
	testenv.Equal(t, "the events", fmt.Sprint(slices.Sorted(slices.Values(told))), fmt.Sprint(slices.Sorted(slices.Values(want))))
}

func TestAReplayOfTheOtherTopicsDeliversOnlyTheLatest(t *testing.T) {
	s := start(t)
	service := s.Token(auth.Principal{Role: auth.Service})
	for topic, group := range map[topicv1.Topic]topicv1.Group{production: "audit", topicv1.CountsTopic: "ranking"} {
		follow(t, configOf(t, s.Client, group), topic, func(topicv1.Event) error { return subscriber.ErrPermanent })
	}
	id := open(t, s.Client, "one")
	for parked := range int64(2) {
		testenv.Equal(t, "the status", s.REST(service, "POST /v1/interactions", string(batchOf(fmt.Sprint(parked), id))).Status, http.StatusOK)
		awaitGroup(t, s.Client, "ranking", 0, parked+1)
	}
	awaitGroup(t, s.Client, "audit", 0, 2)
	for _, group := range []string{"audit", "ranking"} {
		testenv.Equal(t, group, s.CLI("groups", "replay", group), "Replayed 1 of "+group+"'s events.\nDropped 1 that later events had superseded.\n")
	}
}

// The consumer holds one version for each archive, and ignores an event whose version is below it.
func TestOneVersionRuleServesThePublicAndTheCountsTopics(t *testing.T) {
	s := start(t)
	id, service := open(t, s.Client, "one"), s.Token(auth.Principal{Role: auth.Service})
	var held int64
	cursors := map[topicv1.Topic]string{}
	takes := func(topic topicv1.Topic) (taken []topicv1.Event) {
		var events []topicv1.Event
		events, cursors[topic] = pages(t, s.Client, topic, cursors[topic])
		for _, e := range events {
			if version := e.Data.(interface{ GetVersion() int64 }).GetVersion(); version >= held {
				held, taken = version, append(taken, e)
			}
		}
		return taken
	}
	view := func(total int64) {
		testenv.Equal(t, "the status", s.REST(service, "POST /v1/interactions", string(batchOf(fmt.Sprint(total), id))).Status, http.StatusOK)
		awaitViews(t, s.Client, id, total)
	}

	var last *topicv1.Counts
	for total := int64(1); total <= 3; total++ {
		view(total)
		counts := takes(topicv1.CountsTopic)[0].Data.(*topicv1.Counts)
		testenv.Equal(t, "the totals' version has risen", counts.GetTotalsVersion() > last.GetTotalsVersion(), true)
		last = counts
	}
	testenv.Equal(t, "openings taken after the counts", len(takes(public)), 1)
	testenv.Equal(t, "a counts event read twice", logOf(t, s.Client, topicv1.CountsTopic)[0].Attributes, logOf(t, s.Client, topicv1.CountsTopic)[0].Attributes)

	// An update overtakes some totals, which the consumer then ignores, and must be told again.
	view(4)
	_, cursors[topicv1.CountsTopic] = pages(t, s.Client, topicv1.CountsTopic, cursors[topicv1.CountsTopic])
	retitle(t, s.Client, id, "two")
	approve(t, s.Client, id, 2)
	testenv.Equal(t, "updates taken", len(takes(public)), 1)
	testenv.Equal(t, "counts taken after the update", len(takes(topicv1.CountsTopic)), 1)

	lock(t, s.Client, id)
	testenv.Equal(t, "closings taken", len(takes(public)), 1)
}

func TestAnOutageUnderARouterParksNothing(t *testing.T) {
	s := start(t)
	open(t, s.Client, "outage")
	open(t, s.Client, "poison")
	for group, parked := range map[topicv1.Group]int64{"plain": 0, "explained": 1} {
		config := configOf(t, s.Client, group)
		config.Attempts = 2
		sub, err := subscriber.New(config)
		testenv.OK(t, err)
		router := message.NewDefaultRouter(nil)
		var tries atomic.Int64
		handled := make(chan struct{}, 1)
		handler := router.AddConsumerHandler("index", string(public), sub, func(m *message.Message) error {
			switch {
			case strings.Contains(string(m.Payload), "poison"):
				return errors.New("cannot swallow")
			case tries.Add(1) < 6:
				return fmt.Errorf("the index: %w", subscriber.ErrOutage)
			}
			handled <- struct{}{}
			return nil
		})
		if group == "explained" {
			handler.AddMiddleware(subscriber.Middleware)
		}
		done := make(chan error)
		go func() { done <- router.Run(t.Context()) }()
		t.Cleanup(func() { testenv.OK(t, errors.Join(<-done, sub.Close())) })
		await(t, handled)
		awaitGroup(t, s.Client, string(group), 1-parked, parked)
	}
	contains(t, s.CLI("groups", "parked", "explained"), "cannot swallow")
}

func TestAListOfParkedEventsIsSmallWhateverWasParked(t *testing.T) {
	s := start(t)
	token := tokenOf(s.Client, "search")
	js := dial(t, brokerOf(t, s.Client), nats.Token(token))
	for range 10 {
		header := nats.Header{topicv1.ErrorHeader: {strings.Repeat("稿", 20_000)}}
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: "gaojian.parked.archive_public_v1.search.0", Header: header})
		testenv.OK(t, err)
	}
	if body := s.REST(token, "GET /v1/groups/search/parked?topic=archive.public.v1", "").Body; strings.Count(body, "parked_at") != 10 || len(body) > 20<<10 {
		t.Errorf("the list has %d bytes, and begins %.200s", len(body), body)
	}
}
