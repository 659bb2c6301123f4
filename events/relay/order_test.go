package relay_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

const consumerVar = "GAOJIAN_TEST_CONSUMER"

// hang is a process of the group search that says when it has an event, and never finishes one.
func hang(url, token string) {
	sub, err := subscriber.New(subscriber.Config{URL: url, Token: token, Group: "search", Takeover: time.Second})
	if err != nil {
		panic(err)
	}
	panic(sub.Run(context.Background(), production, func(*message.Message) error { fmt.Println(); select {} }))
}

func TestAKilledConsumersEventsAreNotOvertaken(t *testing.T) {
	s := start(t)
	config, w := configOf(t, s.Client, "search"), newWorkload(s.Client, 5)
	w.run(t, 30)
	output, kill := helper(t, consumerVar+"="+config.URL+" "+config.Token)
	_, err := bufio.NewReader(output).ReadString('\n')
	testenv.OK(t, err)

	var got record
	follow(t, config, production, got.add)
	w.run(t, 20)
	kill()
	w.run(t, 60)
	got.equal(t, logOf(t, s.Client, production))
}

func TestAFailingEventHoldsUpOnlyItsOwnArchive(t *testing.T) {
	s := start(t)
	stuck := open(t, s.Client, "stuck")
	const others = 12
	for range others {
		submit(t, s.Client, "fine")
	}
	var got record
	config := configOf(t, s.Client, "search")
	config.Backoff = 20 * time.Millisecond
	follow(t, config, production, func(e topicv1.Event) error {
		if e.Subject == stuck && e.Type == topicv1.TypeSubmitted && len(got.all()) < others {
			return subscriber.ErrOutage
		}
		return got.add(e)
	})
	got.equal(t, logOf(t, s.Client, production))
}

// lines signals each line of a log.
type lines chan struct{}

func (l lines) Write(p []byte) (int, error) { l <- struct{}{}; return len(p), nil }

func TestAPurgedEventIsNotParkedAgainAfterAReplay(t *testing.T) {
	s := start(t)
	inHand, purged := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(purged) })
	defer release()
	var got record
	var replayed atomic.Bool
	config, parkings := configOf(t, s.Client, "search"), make(lines, 16)
	config.Logger = slog.New(slog.NewTextHandler(parkings, &slog.HandlerOptions{Level: slog.LevelError}))
	follow(t, config, public, func(e topicv1.Event) error {
		if e.Type != topicv1.TypeOpened {
			return got.add(e)
		}
		if replayed.Load() {
			close(inHand)
			<-purged
		}
		return subscriber.ErrPermanent
	})
	id := open(t, s.Client, "to-be-forgotten")
	awaitGroup(t, s.Client, "search", 0, 1)
	replayed.Store(true)
	_, err := s.Relay.Replay(t.Context(), public, "search", "")
	testenv.OK(t, err)
	await(t, inHand)
	purge(t, s.Client, id)
	testenv.Eventually(t, func() error {
		if all := got.all(); len(all) == 0 || all[len(all)-1].Data.(*topicv1.ClosedArchive).GetCause() != topicv1.Cause_CAUSE_PURGE {
			return fmt.Errorf("the group has not been told of the purge, but %v", all)
		}
		return nil
	})
	release()
	await(t, parkings)
	await(t, parkings)
	awaitGroup(t, s.Client, "search", 0, 0)
}
