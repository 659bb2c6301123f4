package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
)

const (
	drainPatience = 3 * time.Minute
	silence       = 2 * time.Second // after which the baseline is asked whether it has sent all that it will
)

// arrivals notes when each archive's last event came.
type arrivals struct {
	mu     sync.Mutex
	at     map[int64]time.Time
	events int
	last   time.Time
	err    error
	// sent, on the baseline, returns once its outbox is acknowledged to the end. It can
	// pass over a row that commits late, so not every event need have been sent by then.
	sent func(context.Context)
	logf func(format string, args ...any)
}

func (r *run) subscribe(ctx context.Context, url, token, stream string, aidOf func(jetstream.Msg) (int64, error)) *arrivals {
	conn := must(nats.Connect(url, nats.Token(token), nats.NoReconnect()))
	r.cleanup(func(context.Context) error { conn.Close(); return nil })
	consumer := must(must(jetstream.New(conn)).CreateConsumer(ctx, stream, jetstream.ConsumerConfig{Durable: "bench", AckWait: drainPatience}))
	a := &arrivals{at: map[int64]time.Time{}}
	must(consumer.Consume(func(msg jetstream.Msg) {
		aid, err := aidOf(msg)
		a.note(aid, errors.Join(err, msg.Ack()))
	}))
	return a
}

// subscribeStock reads our production topic with the client that reads the baseline's.
func (r *run) subscribeStock(ctx context.Context, url, token string) *arrivals {
	return r.subscribe(ctx, url, token, topicv1.Namespace("").Stream(topicv1.ProductionTopic), func(msg jetstream.Msg) (int64, error) {
		return strconv.ParseInt(msg.Headers().Get(topicv1.AIDHeader), 10, 64)
	})
}

// subscribeAsATeam reads it with our Go package, which also decodes each event and keeps each archive's order.
func (r *run) subscribeAsATeam(ctx context.Context, url, token string) *arrivals {
	sub := must(subscriber.New(subscriber.Config{URL: url, Token: token, Group: "bench"}))
	a, ended := &arrivals{at: map[int64]time.Time{}}, make(chan error, 1)
	go func() {
		ended <- sub.Run(ctx, topicv1.ProductionTopic, subscriber.Dispatch(
			subscriber.On(func(_ context.Context, e subscriber.Event[*topicv1.ProductionArchive]) error {
				a.note(e.Data.GetAid(), nil)
				return nil
			}),
		))
	}()
	r.cleanup(func(context.Context) error { return errors.Join(sub.Close(), <-ended) })
	return a
}

func (a *arrivals) note(aid int64, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
	a.at[aid], a.events, a.err = a.last, a.events+1, errors.Join(a.err, err)
}

// take waits for that many events, and forgets them. It says when the last one came.
func (a *arrivals) take(ctx context.Context, events int) (at map[int64]time.Time, last time.Time) {
	since := time.Now()
	allCame := func() (bool, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.events > events {
			return false, fmt.Errorf("%d events arrived for %d changes", a.events, events)
		}
		return a.events == events || a.sent != nil && min(time.Since(since), time.Since(a.last)) > silence, a.err
	}
	ok(pollDelivery(ctx, allCame))
	// The outbox is asked only once events have stopped coming, so as not to slow the baseline down.
	if a.sent != nil {
		a.sent(ctx)
		since = time.Now()
		ok(pollDelivery(ctx, allCame))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.events < events {
		a.logf("the baseline never delivered %d of %d events; they are not held against it", events-a.events, events)
	}
	at = a.at
	a.at, a.events = map[int64]time.Time{}, 0
	return at, a.last
}

// pollDelivery is poll for the steps of a delivery, which are timed closely and must not hang.
func pollDelivery(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	return poll(ctx, 5*time.Millisecond, done)
}
