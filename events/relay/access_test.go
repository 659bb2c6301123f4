package relay_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAReplyGoesOnlyWhereItsCallerMayPublish(t *testing.T) {
	s := start(t)
	js := dial(t, brokerOf(t, s.Client), nats.Token(tokenOf(s.Client, "search")))
	const stream = "GAOJIAN_ARCHIVE_PUBLIC_V1"
	for _, reply := range []string{"gaojian.interactions.v1", "gaojian.parked.archive_public_v1.feeds.1", "gaojian.archive.public.v1.0.1"} {
		testenv.OK(t, js.Conn().PublishRequest("$JS.API.STREAM.INFO."+stream, reply, nil))
	}
	// A later call's reply comes after theirs.
	_, err := js.CreateConsumer(t.Context(), stream, jetstream.ConsumerConfig{Durable: "search"})
	testenv.OK(t, err)
	awaitGroup(t, s.Client, "gaojian", 0, 0)
	parked, err := s.Broker.Parked(t.Context(), public, "feeds", 0, 1)
	testenv.OK(t, err)
	testenv.Equal(t, "events parked for another team", len(parked), 0)
}

// The Node client asks for the account's information before it makes any other call.
func TestEveryClientMayAskForTheAccountsInformation(t *testing.T) {
	s := start(t)
	for _, token := range []string{tokenOf(s.Client, "search"), s.Token(auth.Principal{Role: auth.Service})} {
		_, err := dial(t, brokerOf(t, s.Client), nats.Token(token)).AccountInfo(t.Context())
		testenv.OK(t, err)
	}
}

func TestRetiringAKeyEndsItsSubscriptions(t *testing.T) {
	s := start(t)
	url := brokerOf(t, s.Client)
	old := dial(t, url, nats.Token(tokenOf(s.Client, "search")), nats.NoReconnect()).Conn()
	stream, err := apiv1.NewEventServiceClient(s.Conn).StreamEvents(s.As(auth.Subscriber), &apiv1.StreamEventsRequest{Topic: string(public)})
	testenv.OK(t, err)
	_, err = stream.Recv()
	testenv.OK(t, err)

	ring, err := auth.OpenKeyring(s.Config.DataDir)
	testenv.OK(t, err)
	keys, err := ring.Keys()
	testenv.OK(t, err)
	_, err = ring.Rotate()
	testenv.OK(t, err)
	token, err := ring.Issue(auth.Principal{Role: auth.Subscriber, Subject: "search"}, time.Hour)
	testenv.OK(t, err)
	var fresh *nats.Conn
	testenv.Eventually(t, func() (err error) { fresh, err = nats.Connect(url, nats.Token(token), nats.NoReconnect()); return err })
	defer fresh.Close()

	testenv.OK(t, ring.Retire(keys[0].ID))
	testenv.Eventually(t, func() error {
		if !old.IsClosed() {
			return errors.New("the retired key's connection is still open")
		}
		return nil
	})
	testenv.OK(t, fresh.Flush())
	open(t, s.Client, "not for it")
	_, err = stream.Recv()
	testenv.Equal(t, "how the retired key's stream ends", status.Code(err), codes.Unauthenticated)
}

func TestAGroupIsNamedAfterEachByteOfItsSubject(t *testing.T) {
	testenv.Equal(t, "the group", fmt.Sprint(topicv1.GroupOf("稿 a.b")), "%E7%A8%BF%20a%2Eb")
}
