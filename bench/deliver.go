package main

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
)

const deliverCallers = 256

func init() {
	register(scenario{name: "deliver-rate", unit: "events/s", target: 3, prepare: prepareDeliverRate})
	register(scenario{name: "deliver-p99", unit: "ms", target: 2, lowerIsBetter: true, prepare: prepareDeliverP99})
	register(scenario{name: "pipeline", unit: "archives/s", target: 4, prepare: preparePipeline})
}

func freeAddress(ctx context.Context) *net.TCPAddr {
	free := listen(ctx)
	ok(free.Close())
	return free.Addr().(*net.TCPAddr)
}

// startRelaying starts our server, and subscribes to the topic that has every change.
func (r *run) startRelaying(ctx context.Context, s setup, subscribe func(ctx context.Context, url, token string) *arrivals) (*gaojian, *arrivals) {
	address := freeAddress(ctx).String()
	s.Flags = append(s.Flags, "--nats-listen", address)
	g := r.startGaojian(ctx, s)
	if s.NoProjectors {
		g.do(ctx, startBroker)
	}
	g.do(ctx, awaitBroker)
	token := must(g.keyring.Issue(auth.Principal{Role: auth.Subscriber, Subject: "bench", Topics: []string{string(topicv1.ProductionTopic)}}, time.Hour))
	return g, subscribe(ctx, "nats://"+address, token)
}

func prepareDeliverRate(ctx context.Context, r *run) (ours, baseline side) {
	g, arrived := r.startRelaying(ctx, setup{NoProjectors: true}, r.subscribeAsATeam)
	f := r.startForwarding(ctx, false)
	backlog := func() []*apiv1.ImportRow {
		rows := r.newRows(sized(r, 30_000, 5000))
		for _, row := range rows {
			row.State = apiv1.State_STATE_IN_REVIEW // so that a change is one event on both sides
		}
		return rows
	}
	drain := func(ctx context.Context, s *process, arrived *arrivals, events int, release func()) sample {
		return s.measure(ctx, func() sample {
			release()
			began := time.Now()
			_, last := arrived.take(ctx, events)
			return rateOf(events, last.Sub(began))
		})
	}
	ours = func(ctx context.Context) sample {
		rows := backlog()
		g.load(ctx, slices.Values(rows))
		drained := drain(ctx, g.process, arrived, len(rows), func() { g.do(ctx, startRelay) })
		// A relay starts after each topic's last event. With none on the public topic, a round would read all earlier ones again.
		published := r.newRows(200)
		g.load(ctx, slices.Values(published))
		arrived.take(ctx, len(published))
		g.do(ctx, awaitRelay, stopRelay)
		return drained
	}
	baseline = func(ctx context.Context) sample {
		rows := backlog()
		tx := f.backlog(ctx, rows)
		return drain(ctx, f.process, f.arrived, len(rows), func() { ok(tx.Commit()) })
	}
	return ours, baseline
}

// newRows returns archives that the run has not used.
func (r *run) newRows(n int) []*apiv1.ImportRow {
	rows := make([]*apiv1.ImportRow, n)
	for i := range rows {
		rows[i] = r.corpus.row(r.next())
	}
	return rows
}

func prepareDeliverP99(ctx context.Context, r *run) (ours, baseline side) {
	g, arrived := r.startRelaying(ctx, setup{NoProjectors: true}, r.subscribeStock)
	f := r.startForwarding(ctx, false)
	length, began := sized(r, 5*time.Second, 2*time.Second), time.Now()
	top := r.closedLoop(ctx, deliverCallers, length, submits(f.process, new(atomic.Int64)))
	_, last := f.arrived.take(ctx, top.ops)
	rate := rateOf(top.ops, last.Sub(began)).value / 2

	// The reply to a submit is the nearest that a caller gets to its commit.
	latency := func(ctx context.Context, s *process, arrived *arrivals) sample {
		return s.measure(ctx, func() sample {
			var mu sync.Mutex
			committed := map[int64]time.Time{}
			r.fixedRate(ctx, deliverCallers, rate, length, func(ctx context.Context, _ *rand.Rand) error {
				made, err := s.submit(ctx)
				mu.Lock()
				defer mu.Unlock()
				committed[made.GetArchive().GetAid()] = time.Now()
				return err
			})
			at, _ := arrived.take(ctx, len(committed))
			var latencies []time.Duration
			for aid, arrival := range at {
				latencies = append(latencies, max(arrival.Sub(committed[aid]), 0))
			}
			measured := sampleOf(length, latencies)
			measured.value, measured.extra = milliseconds(measured.p99), map[string]float64{"submits/s": rate}
			return measured
		})
	}
	ours = func(ctx context.Context) sample {
		g.do(ctx, startRelay, awaitRelay) // The clock must not start while the relay is still looking for its checkpoint.
		measured := latency(ctx, g.process, arrived)
		g.do(ctx, stopRelay)
		return measured
	}
	return ours, func(ctx context.Context) sample { return latency(ctx, f.process, f.arrived) }
}

func preparePipeline(ctx context.Context, r *run) (ours, baseline side) {
	g, arrived := r.startRelaying(ctx, setup{}, r.subscribeStock)
	f := r.startForwarding(ctx, true)
	publish := func(s *process, arrived *arrivals, catchUp func(context.Context)) side {
		return s.measuring(func(ctx context.Context) sample {
			began := time.Now()
			measured := r.closedLoop(ctx, deliverCallers, sized(r, 5*time.Second, 2*time.Second), func(ctx context.Context, _ *rand.Rand) error {
				made, err := s.submit(ctx)
				if err == nil {
					_, err = s.archives().ReviewArchive(s.as(ctx, auth.Reviewer), &apiv1.ReviewArchiveRequest{
						Id: made.GetArchive().GetBvid(), RequestId: r.requestID(), Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE,
					})
				}
				return err
			})
			catchUp(ctx)
			caughtUp := time.Since(began)
			_, last := arrived.take(ctx, 2*measured.ops)
			measured.value = rateOf(measured.ops, max(caughtUp, last.Sub(began))).value
			return measured
		})
	}
	ours = publish(g.process, arrived, func(ctx context.Context) { g.do(ctx, catchUp, awaitRelay) })
	return ours, publish(f.process, f.arrived, f.catchUp)
}
