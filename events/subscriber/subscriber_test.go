package subscriber_test

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

var errBroken = errors.New("broken")

func TestEachArchivesEventsAreHandledInOrderThroughFailures(t *testing.T) {
	f, random := start(t), rand.New(rand.NewPCG(1, 2))
	const events = 400
	published, failures := map[int]int{}, map[string]*atomic.Int32{}
	for range events {
		aid := 1 + random.IntN(12)
		published[aid]++
		f.publish(aid, published[aid])
		left := new(atomic.Int32)
		left.Store(random.Int32N(3))
		failures[fmt.Sprintf("%d-%d", aid, published[aid])] = left
	}
	handled, _ := f.run(subscriber.Config{}, func(id string) error {
		if failures[id].Add(-1) >= 0 {
			return errBroken
		}
		return nil
	})
	seen := map[string]int{}
	for range events {
		aid, version, _ := strings.Cut(f.next(handled), "-")
		seen[aid]++
		testenv.Equal(t, "the next version of "+aid, version, strconv.Itoa(seen[aid]))
	}
}

func TestWhichFailuresParkAnEvent(t *testing.T) {
	const attempts, recovery = 3, 6
	for name, c := range map[string]struct {
		fail   func() error
		tries  int32
		parked string // part of the error
	}{
		"an error":          {func() error { return errBroken }, attempts, "broken"},
		"a panic":           {func() error { panic("oops") }, attempts, "panic: oops"},
		"a permanent error": {func() error { return subscriber.ErrPermanent }, 1, "no retry can help"},
		"an outage":         {func() error { return subscriber.ErrOutage }, recovery, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.publish(1, 1)
			f.publish(1, 2)
			var tries atomic.Int32
			handled, _ := f.run(subscriber.Config{Attempts: attempts}, func(id string) error {
				if id == "1-1" && tries.Add(1) < recovery {
					return c.fail()
				}
				return nil
			})
			if c.parked == "" {
				testenv.Equal(t, "the event after the outage", f.next(handled), "1-1")
			}
			testenv.Equal(t, "the archive's next event", f.next(handled), "1-2")
			testenv.Equal(t, "the tries", tries.Load(), c.tries)
			why := f.parked("1").Get(topicv1.ErrorHeader)
			if (why == "") != (c.parked == "") || !strings.Contains(why, c.parked) {
				t.Errorf("parked for %q, want %q", why, c.parked)
			}
		})
	}
}

func TestABareNackNeverParksAnEvent(t *testing.T) {
	f := start(t)
	f.publish(1, 1)
	messages, err := f.connect(subscriber.Config{Attempts: 1}).Subscribe(t.Context(), string(topic))
	testenv.OK(t, err)
	for range 3 {
		m := <-messages
		testenv.Equal(t, "the event", m.UUID, "1-1")
		m.Nack()
	}
	(<-messages).Ack()
	testenv.Equal(t, "what is parked", f.parked("1").Get(topicv1.IDHeader), "")
}

func TestAnUnfinishedEventGoesToTheGroupsNextProcess(t *testing.T) {
	f := start(t)
	f.publish(1, 1)
	f.publish(1, 2)
	f.publish(1, 3)
	tried := make(chan string, 1)
	handled, stop := f.run(subscriber.Config{}, func(id string) error {
		if id == "1-1" {
			return nil
		}
		select {
		case tried <- id:
		default:
		}
		return subscriber.ErrOutage
	})
	testenv.Equal(t, "the first process's event", f.next(handled), "1-1")
	testenv.Equal(t, "the event that fails", f.next(tried), "1-2")
	stop()

	handled, _ = f.run(subscriber.Config{Start: subscriber.FromNow()}, succeed) // A group that exists ignores its Start.
	testenv.Equal(t, "the second process's events", f.next(handled)+" "+f.next(handled), "1-2 1-3")
}

func TestOtherTypesAreSkippedButNotAResync(t *testing.T) {
	f := start(t)
	f.publish(1, 1)
	f.send(f.event(topicv1.TypeResync, 1, 2))
	f.send(f.event(topicv1.TypeClosed, 1, 3))
	handled, _ := f.run(subscriber.Config{Types: []topicv1.Type{topicv1.TypeClosed}}, succeed)
	testenv.Equal(t, "the events", f.next(handled)+" "+f.next(handled), "1-2 1-3")
}

func TestASupersededReplayIsDropped(t *testing.T) {
	f := start(t)
	replay := func(version int, currentThrough uint64) {
		msg := f.event(topicv1.TypeOpened, 1, version)
		msg.Subject = names.Replayed(topic, group, "1")
		msg.Header.Set(topicv1.KeyHeader, "1")
		msg.Header.Set(topicv1.CurrentThroughHeader, strconv.FormatUint(currentThrough, 10))
		f.send(msg)
	}
	replay(1, f.publish(1, 1))
	replay(2, f.publish(1, 2))
	handled, _ := f.run(subscriber.Config{Start: subscriber.FromNow()}, succeed)
	testenv.Equal(t, "the first replay that is handled", f.next(handled), "1-2")
}

func TestWhereANewGroupMayStart(t *testing.T) {
	for name, c := range map[string]struct {
		start subscriber.Start
		first string
		err   error
	}{
		"the lost beginning":   {err: subscriber.ErrTruncated},
		"the oldest event":     {start: subscriber.FromOldest(), first: "1-1"},
		"now":                  {start: subscriber.FromNow(), first: "1-2"},
		"within the retention": {start: subscriber.From(time.Now().Add(-time.Minute)), first: "1-1"},
		"before the retention": {start: subscriber.From(time.Now().Add(-2 * time.Hour)), err: subscriber.ErrExpired},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, topicv1.TruncatedKey, "2026-01-01T00:00:00Z", topicv1.RetentionKey, "1h")
			f.publish(1, 1)
			messages, err := f.connect(subscriber.Config{Start: c.start}).Subscribe(t.Context(), string(topic))
			if !errors.Is(err, c.err) {
				t.Fatalf("got %v, want %v", err, c.err)
			}
			if err == nil {
				f.publish(1, 2)
				first := <-messages
				first.Ack()
				testenv.Equal(t, "the first event", first.UUID, c.first)
			}
		})
	}
}

func TestAGroupThatLostItsPlaceSkipsNothing(t *testing.T) {
	f := start(t, topicv1.EarlierGroupsKey, group.Fingerprint())
	f.publish(1, 1)
	handled, _ := f.run(subscriber.Config{Start: subscriber.FromNow()}, succeed)
	testenv.Equal(t, "the first event", f.next(handled), "1-1")
}

func TestAGroupThatExpiresStopsAndSaysSo(t *testing.T) {
	f := start(t)
	s := f.connect(subscriber.Config{Takeover: time.Second})
	messages, err := s.Subscribe(t.Context(), string(topic))
	testenv.OK(t, err)
	_, err = f.js.PauseConsumer(t.Context(), names.Stream(topic), group.Consumer(0), topicv1.Never)
	testenv.OK(t, err)
	_, open := <-messages
	testenv.Equal(t, "the channel is open", open, false)
	testenv.Is(t, s.Err(), subscriber.ErrExpired)

	_, err = f.connect(subscriber.Config{}).Subscribe(t.Context(), string(topic))
	testenv.Is(t, err, subscriber.ErrExpired)
}

func TestDispatchPicksTheHandlerByThePayload(t *testing.T) {
	f := &fixture{T: t}
	dispatch := subscriber.Dispatch(subscriber.On(func(context.Context, subscriber.Event[*topicv1.PublicArchive]) error { return errBroken }))
	for name, c := range map[string]struct {
		payload []byte
		want    error
	}{
		"an event with a handler": {f.event(topicv1.TypeOpened, 1, 1).Data, errBroken},
		"an event with none":      {f.event(topicv1.TypeClosed, 1, 1).Data, nil},
		"a resync with none":      {f.event(topicv1.TypeResync, 1, 1).Data, subscriber.ErrPermanent},
		"no event":                {[]byte("{"), subscriber.ErrPermanent},
	} {
		if err := dispatch(message.NewMessage("", c.payload)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, config := range map[string]subscriber.Config{
		"group":             {},
		"not be negative":   {Group: group, Attempts: -1},
		"at least a second": {Group: group, Takeover: time.Millisecond},
	} {
		if _, err := subscriber.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// Other teams build this package into their programs, with all that it imports.
func TestOnlyTheTopicsAreImportedFromGaojian(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	testenv.OK(t, err)
	for _, path := range pkg.Imports {
		if _, own, ours := strings.Cut(path, "/gaojian/"); ours {
			testenv.Equal(t, "an import", own, "events/topicv1")
		}
	}
}
