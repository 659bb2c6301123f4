package relay_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func awaitGroup(t *testing.T, c *servertest.Client, name string, lag, parked int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		all, err := apiv1.NewTopicServiceClient(c.Conn).ListGroups(c.As(auth.Admin), new(apiv1.ListGroupsRequest))
		for _, g := range all.GetGroups() {
			if g.GetName() == name && g.GetLag() == lag && g.GetParked() == parked {
				return nil
			}
		}
		return fmt.Errorf("want %s with a lag of %d and %d parked, and there are %v (%w)", name, lag, parked, all, err)
	})
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is not in:\n%s", want, text)
	}
}

func TestFailingEventsAreRetriedParkedAndReplayed(t *testing.T) {
	s := start(t)
	var handled record
	var poisonTries, outageTries atomic.Int64
	var mended atomic.Bool
	config := configOf(t, s.Client, "search+v2")
	config.Attempts = 3
	stop := follow(t, config, public, func(e topicv1.Event) error {
		switch title := e.Data.(*topicv1.PublicArchive).GetTitle(); {
		case title == "poison" && !mended.Load():
			poisonTries.Add(1)
			return errors.New("cannot\r\nswallow")
		case title == "hopeless":
			return subscriber.ErrPermanent
		case title == "outage" && outageTries.Add(1) < 6:
			return subscriber.ErrOutage
		}
		return handled.add(e)
	})
	for _, title := range []string{"poison", "outage", "hopeless", "fine"} {
		open(t, s.Client, title)
	}
	handled.await(t, 2)
	awaitGroup(t, s.Client, "search+v2", 0, 2)
	testenv.Equal(t, "attempts at the poison", poisonTries.Load(), 3)
	contains(t, s.CLI("groups"), "search+v2")
	contains(t, s.CLI("groups", "parked", "search+v2"), "cannot swallow")

	mended.Store(true)
	contains(t, s.CLI("groups", "replay", "search+v2"), "Replayed 2")
	handled.await(t, 3)
	awaitGroup(t, s.Client, "search+v2", 0, 1)
	contains(t, s.CLI("groups", "discard", "search+v2"), "Discarded 1")

	stop()
	open(t, s.Client, "meanwhile")
	awaitGroup(t, s.Client, "search+v2", 1, 0)
	var resumed record
	follow(t, config, public, resumed.add)
	testenv.Equal(t, "what a stopped group gets", resumed.await(t, 1)[0].Data.(*topicv1.PublicArchive).GetTitle(), "meanwhile")
	s.CLI("groups", "reset", "search+v2", "--to", "beginning")
	resumed.await(t, 5)

	contains(t, s.CLI("topics", "list"), "GAOJIAN_ARCHIVE_PUBLIC_V1")
	contains(t, s.CLI("topics", "tail", "--from", "beginning", "-n", "5"), "meanwhile")
}

func TestWhereANewGroupStartsAndWhatItGets(t *testing.T) {
	s := start(t, func(c *server.Config) { c.TopicPrefix = "shadow" })
	join := func(group topicv1.Group, from subscriber.Start, types ...topicv1.Type) *record {
		config, got := configOf(t, s.Client, group), new(record)
		config.Prefix, config.Start, config.Types = "shadow", from, types
		follow(t, config, topicv1.ProductionTopic, got.add)
		return got
	}
	all := join("all", subscriber.Start{})
	open(t, s.Client, "old")
	all.await(t, 2)
	between := time.Now()
	open(t, s.Client, "recent")
	all.await(t, 4)

	fromNow := join("now", subscriber.FromNow())
	awaitGroup(t, s.Client, "now", 0, 0)
	js := dial(t, brokerOf(t, s.Client), nats.Token(tokenOf(s.Client, "now", string(topicv1.ProductionTopic))))
	testenv.Eventually(t, func() error { // until its last partition is there
		_, err := js.Consumer(t.Context(), "SHADOW_ARCHIVE_PRODUCTION_V1", "now~1")
		return err
	})
	submit(t, s.Client, "new")
	testenv.Equal(t, "the first from now", fromNow.await(t, 1)[0].Data.(*topicv1.ProductionArchive).GetTitle(), "new")
	join("since", subscriber.From(between)).await(t, 3)
	reviews := join("reviews", subscriber.Start{}, topicv1.TypeReviewed)
	reviews.await(t, 2)
	awaitGroup(t, s.Client, "reviews", 0, 0)
	testenv.Equal(t, "events past the filter", len(reviews.all()), 2)
}

func TestTokensDecideWhatTheBrokerAllows(t *testing.T) {
	s := start(t)
	url, token := brokerOf(t, s.Client), tokenOf(s.Client, "search")
	for name, option := range map[string]nats.Option{
		"no token":             nats.Name("anonymous"),
		"a damaged token":      nats.Token(token + "x"),
		"a creator":            nats.Token(s.Token(auth.Principal{Role: auth.Creator, MID: 1})),
		"another team's group": nats.UserInfo("feeds", token),
		"a wildcard group":     nats.UserInfo("search+*", token),
	} {
		if _, err := nats.Connect(url, option); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: %v", name, err)
		}
	}

	var others record
	follow(t, configOf(t, s.Client, "feeds"), topicv1.ProductionTopic, others.add)
	refusals := make(chan error, 64)
	js := dial(t, url, nats.Token(token), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	inboxes, err := js.Conn().SubscribeSync("_INBOX.>")
	testenv.OK(t, errors.Join(err, js.Conn().Flush()))
	open(t, s.Client, "one")
	others.await(t, 2)
	testenv.OK(t, js.Conn().Flush())
	if seen, _, _ := inboxes.Pending(); seen > 0 {
		t.Errorf("a subscriber saw %d messages for another", seen)
	}

	for _, subject := range []string{
		"gaojian.archive.public.v1.0.1",
		"gaojian.interactions.v1",
		"gaojian.parked.archive_public_v1.feeds.1",
		"$JS.API.STREAM.PURGE.GAOJIAN_ARCHIVE_PUBLIC_V1",
		"$JS.API.STREAM.MSG.GET.GAOJIAN_ARCHIVE_PRODUCTION_V1",
		"$JS.API.STREAM.MSG.GET.GAOJIAN_PARKED",
		"$JS.API.CONSUMER.CREATE.GAOJIAN_ARCHIVE_PRODUCTION_V1.search",
		"$JS.API.CONSUMER.CREATE.GAOJIAN_PARKED.search~archive_public_v1.gaojian.parked.>",
		"$JS.API.CONSUMER.MSG.NEXT.GAOJIAN_ARCHIVE_PUBLIC_V1.feeds~0",
		"$JS.API.CONSUMER.DELETE.GAOJIAN_ARCHIVE_PUBLIC_V1.feeds~0",
		"$JS.ACK.GAOJIAN_ARCHIVE_PUBLIC_V1.feeds~0.1.1.1.1.0",
	} {
		testenv.OK(t, js.Conn().Publish(subject, nil))
		testenv.Is(t, await(t, refusals), nats.ErrPermissionViolation)
	}

	// Neither a reply nor a delivery may be steered into a topic.
	testenv.OK(t, js.Conn().PublishRequest("$JS.API.STREAM.INFO.GAOJIAN_ARCHIVE_PUBLIC_V1", "gaojian.archive.public.v1.0.1", nil))
	_, err = js.CreatePushConsumer(t.Context(), "GAOJIAN_ARCHIVE_COUNTS_V1", jetstream.ConsumerConfig{Durable: "search", DeliverSubject: "gaojian.archive.public.v1.0.1"})
	contains(t, fmt.Sprint(err), "only pull consumers")
	var own record
	follow(t, configOf(t, s.Client, "search"), public, own.add)
	own.await(t, 1)
	held, err := s.Broker.Messages(t.Context(), public)
	testenv.OK(t, err)
	testenv.Equal(t, "messages on the public topic", held, 1)

	sub, err := subscriber.New(subscriber.Config{URL: url, Token: token, Group: "search", Logger: testenv.Logger(t)})
	testenv.OK(t, err)
	defer sub.Close()
	briefly, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err = sub.Subscribe(briefly, string(topicv1.ProductionTopic))
	testenv.Is(t, err, nats.ErrPermissionViolation)

	if groups := s.REST(token, "GET /v1/groups", "").Body; strings.Contains(groups, "feeds") || !strings.Contains(groups, "search") {
		t.Errorf("search sees the groups %s", groups)
	}
	reset := s.REST(tokenOf(s.Client, "ads"), "POST /v1/groups/search:reset", `{"topic":"archive.public.v1","to":"now"}`)
	testenv.Equal(t, "resetting another team's group", reset.Status, http.StatusNotFound)
}
