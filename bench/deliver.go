package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/server"
)

const (
	deliverCallers = 256
	drainPatience  = 3 * time.Minute
	silence        = 2 * time.Second
)

func init() {
	register(scenario{name: "deliver-rate", unit: "events/s", target: 3, prepare: prepareDeliverRate})
	register(scenario{name: "deliver-p99", unit: "ms", target: 2, lowerIsBetter: true, prepare: prepareDeliverP99})
	register(scenario{name: "pipeline", unit: "archives/s", target: 4, prepare: preparePipeline})

	actions["relay-catch-up"] = relayCatchUp
	actions["await-broker"] = func(ctx context.Context, instance *server.Instance, _ string) error {
		return poll(ctx, func() (bool, error) {
			_, err := instance.Broker.Messages(ctx, topicv1.ProductionTopic)
			return err == nil, nil
		})
	}
	// The broker and the relay alone, in a server whose projectors are off.
	actions["start-broker"] = func(ctx context.Context, instance *server.Instance, _ string) error {
		go func() { _ = instance.Broker.Run(context.WithoutCancel(ctx)) }() // It ends with the process.
		return nil
	}
	stop := func() {}
	actions["relay"] = func(ctx context.Context, instance *server.Instance, argument string) error {
		if stop(); argument == "on" {
			ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
			var running sync.WaitGroup
			instance.Relay.Metrics = nil
			running.Go(func() { _ = instance.Relay.Run(ctx) }) // It only ends with ctx.
			stop = func() { cancel(); running.Wait() }
		}
		return nil
	}
}

// arrivals notes when each archive's last event came.
type arrivals struct {
	mu     sync.Mutex
	at     map[int64]time.Time
	events int
	last   time.Time
	err    error
	// sent, on the baseline, returns once its outbox is acknowledged to the end. It can
	// pass over a row that commits late, so not every event need have been sent by then.
	sent func(context.Context) error
	logf func(format string, args ...any)
}

func (r *run) subscribe(ctx context.Context, url, token, stream string, aidOf func(jetstream.Msg) (int64, error)) (*arrivals, error) {
	conn, err := nats.Connect(url, nats.Token(token), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	r.cleanup(func(context.Context) error { conn.Close(); return nil })
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	consumer, err := js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{Durable: "bench", AckWait: drainPatience})
	if err != nil {
		return nil, err
	}
	a := &arrivals{at: map[int64]time.Time{}}
	_, err = consumer.Consume(func(msg jetstream.Msg) {
		aid, err := aidOf(msg)
		a.note(aid, errors.Join(err, msg.Ack()))
	})
	return a, err
}

// subscribeStock reads our production topic with the client that reads the baseline's.
func (r *run) subscribeStock(ctx context.Context, url, token string) (*arrivals, error) {
	return r.subscribe(ctx, url, token, topicv1.Namespace("").Stream(topicv1.ProductionTopic), func(msg jetstream.Msg) (int64, error) {
		return strconv.ParseInt(msg.Headers().Get(topicv1.AIDHeader), 10, 64)
	})
}

// subscribeAsATeam reads it with our Go package, which also decodes each event and keeps each archive's order.
func (r *run) subscribeAsATeam(ctx context.Context, url, token string) (*arrivals, error) {
	sub, err := subscriber.New(subscriber.Config{URL: url, Token: token, Group: "bench"})
	if err != nil {
		return nil, err
	}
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
	return a, nil
}

func (a *arrivals) note(aid int64, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
	a.at[aid], a.events, a.err = a.last, a.events+1, errors.Join(a.err, err)
}

// take waits for that many events, and forgets them. It says when the last one came.
func (a *arrivals) take(ctx context.Context, events int) (at map[int64]time.Time, last time.Time, err error) {
	since := time.Now()
	wait := func() (bool, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.events > events {
			return false, fmt.Errorf("%d events arrived for %d changes", a.events, events)
		}
		return a.events == events || a.sent != nil && min(time.Since(since), time.Since(a.last)) > silence, a.err
	}
	// The outbox is asked only once events have stopped coming, so as not to slow the baseline down.
	if err = poll(ctx, wait); err == nil && a.sent != nil {
		err, since = a.sent(ctx), time.Now()
		err = errors.Join(err, poll(ctx, wait))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && a.events < events {
		a.logf("the baseline never delivered %d of %d events; they are not held against it", events-a.events, events)
	}
	at, last, a.at, a.events = a.at, a.last, map[int64]time.Time{}, 0
	return at, last, err
}

func poll(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func freeAddress(ctx context.Context) (*net.TCPAddr, error) {
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return free.Addr().(*net.TCPAddr), free.Close()
}

// startRelaying starts our server, and subscribes to the topic that has every change.
func (r *run) startRelaying(ctx context.Context, s setup, subscribe func(ctx context.Context, url, token string) (*arrivals, error)) (*gaojian, *arrivals, error) {
	listen, err := freeAddress(ctx)
	if err != nil {
		return nil, nil, err
	}
	s.Flags = append(s.Flags, "--nats-listen", listen.String())
	g, err := r.startGaojian(ctx, s)
	if err == nil && s.NoProjectors {
		err = g.do(ctx, "start-broker", "")
	}
	if err == nil {
		err = g.do(ctx, "await-broker", "")
	}
	if err != nil {
		return nil, nil, err
	}
	token, err := g.keyring.Issue(auth.Principal{Role: auth.Subscriber, Subject: "bench", Topics: []string{string(topicv1.ProductionTopic)}}, time.Hour)
	if err != nil {
		return nil, nil, err
	}
	arrived, err := subscribe(ctx, "nats://"+listen.String(), token)
	return g, arrived, err
}

func prepareDeliverRate(ctx context.Context, r *run) (ours, baseline side, err error) {
	g, arrived, err := r.startRelaying(ctx, setup{NoProjectors: true}, r.subscribeAsATeam)
	if err != nil {
		return nil, nil, err
	}
	f, err := r.startForwarding(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	rows := make([]*apiv1.ImportRow, sized(r, 30_000, 5000))
	renew := func() {
		for i := range rows {
			rows[i] = r.corpus.row(r.next())
			rows[i].State, rows[i].Counts = apiv1.State_STATE_IN_REVIEW, nil // so that a change is one event on both sides
		}
	}
	drain := func(ctx context.Context, s *process, arrived *arrivals, release func() error) (sample, error) {
		return s.measure(ctx, func() (sample, error) {
			err := release()
			if err != nil {
				return sample{}, err
			}
			began := time.Now()
			_, last, err := arrived.take(ctx, len(rows))
			return rateOf(len(rows), last.Sub(began)), err
		})
	}
	ours = func(ctx context.Context) (sample, error) {
		renew()
		if err := g.load(ctx, slices.Values(rows)); err != nil {
			return sample{}, err
		}
		drained, err := drain(ctx, g.process, arrived, func() error { return g.do(ctx, "relay", "on") })
		if err != nil {
			return sample{}, err
		}
		// A relay starts after each topic's last event. With none on the public topic, a round would read all earlier ones again.
		published := make([]*apiv1.ImportRow, 200)
		for i := range published {
			published[i] = r.corpus.row(r.next())
		}
		if err := g.load(ctx, slices.Values(published)); err != nil {
			return sample{}, err
		}
		_, _, err = arrived.take(ctx, len(published))
		return drained, errors.Join(err, g.do(ctx, "relay-catch-up", ""), g.do(ctx, "relay", "off"))
	}
	baseline = func(ctx context.Context) (sample, error) {
		renew()
		commit, err := f.backlog(ctx, rows)
		if err != nil {
			return sample{}, err
		}
		return drain(ctx, f.process, f.arrived, commit)
	}
	return ours, baseline, nil
}

func prepareDeliverP99(ctx context.Context, r *run) (ours, baseline side, err error) {
	g, arrived, err := r.startRelaying(ctx, setup{NoProjectors: true}, r.subscribeStock)
	if err != nil {
		return nil, nil, err
	}
	f, err := r.startForwarding(ctx, false)
	if err != nil {
		return nil, nil, err
	}

	length, began := sized(r, 5*time.Second, 2*time.Second), time.Now()
	top, err := r.closedLoop(ctx, deliverCallers, length, submits(f.process, new(atomic.Int64)))
	if err != nil {
		return nil, nil, err
	}
	_, last, err := f.arrived.take(ctx, top.ops)
	if err != nil {
		return nil, nil, err
	}
	rate := rateOf(top.ops, last.Sub(began)).value / 2

	// The reply to a submit is the nearest that a caller gets to its commit.
	timed := func(s *process, arrived *arrivals) side {
		return func(ctx context.Context) (sample, error) {
			return s.measure(ctx, func() (sample, error) {
				var mu sync.Mutex
				committed := map[int64]time.Time{}
				if _, err := r.fixedRate(ctx, deliverCallers, rate, length, func(ctx context.Context, _ *rand.Rand) error {
					made, err := s.submit(ctx)
					mu.Lock()
					defer mu.Unlock()
					committed[made.GetArchive().GetAid()] = time.Now()
					return err
				}); err != nil {
					return sample{}, err
				}
				at, _, err := arrived.take(ctx, len(committed))
				var latencies []time.Duration
				for aid, arrival := range at {
					latencies = append(latencies, max(arrival.Sub(committed[aid]), 0))
				}
				measured := sampleOf(length, latencies)
				measured.value, measured.extra = milliseconds(measured.p99), map[string]float64{"submits/s": rate}
				return measured, err
			})
		}
	}
	return func(ctx context.Context) (sample, error) {
		if err := g.do(ctx, "relay", "on"); err != nil {
			return sample{}, err
		}
		// The clock must not start while the relay is still finding its place.
		if err := g.do(ctx, "relay-catch-up", ""); err != nil {
			return sample{}, err
		}
		measured, err := timed(g.process, arrived)(ctx)
		return measured, errors.Join(err, g.do(ctx, "relay", "off"))
	}, timed(f.process, f.arrived), nil
}

func preparePipeline(ctx context.Context, r *run) (ours, baseline side, err error) {
	g, arrived, err := r.startRelaying(ctx, setup{}, r.subscribeStock)
	if err != nil {
		return nil, nil, err
	}
	f, err := r.startForwarding(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	publish := func(s *process, arrived *arrivals, catchUp func(context.Context) error) side {
		return func(ctx context.Context) (sample, error) {
			return s.measure(ctx, func() (sample, error) {
				began := time.Now()
				measured, err := r.closedLoop(ctx, deliverCallers, sized(r, 5*time.Second, 2*time.Second), func(ctx context.Context, _ *rand.Rand) error {
					made, err := s.submit(ctx)
					if err == nil {
						_, err = s.archives().ReviewArchive(s.as(ctx, auth.Reviewer), &apiv1.ReviewArchiveRequest{
							Id: made.GetArchive().GetBvid(), RequestId: r.requestID(), Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE,
						})
					}
					return err
				})
				if err != nil {
					return sample{}, err
				}
				if err := catchUp(ctx); err != nil {
					return sample{}, err
				}
				caughtUp := time.Since(began)
				_, last, err := arrived.take(ctx, 2*measured.ops)
				measured.value = rateOf(measured.ops, max(caughtUp, last.Sub(began))).value
				return measured, err
			})
		}
	}
	return publish(g.process, arrived, func(ctx context.Context) error {
		return errors.Join(g.catchUp(ctx), g.do(ctx, "relay-catch-up", ""))
	}), publish(f.process, f.arrived, f.catchUp), nil
}

func relayCatchUp(ctx context.Context, instance *server.Instance, _ string) error {
	return poll(ctx, func() (bool, error) {
		for _, shard := range instance.Store.Shards() {
			head, err := shard.Head(ctx)
			if at := instance.Relay.Reached(topicv1.PublicTopic, shard.Number()); err != nil || at == nil || at.Position < head.Position {
				return false, err
			}
		}
		return true, nil
	})
}
