package main

import (
	"context"
	"math/rand/v2"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/testenv"
)

func init() {
	register(scenario{name: "overload-store", unit: "submits/s", target: 0.8, prepare: prepareSlowStore})
	register(scenario{name: "overload-cpu", unit: "submits/s", target: 0.8, prepare: func(ctx context.Context, r *run) (ours, baseline side) {
		return prepareOverload(ctx, r, "")
	}})
}

const (
	overloadFactor = 5
	// overloadCallers exceeds --max-calls, and fits the streams of one connection.
	overloadCallers = 4000
	overloadBest    = 1024 // callers, at which submits are quickest
)

// prepareSlowStore makes the store the limit. Where the processors are, callers that share them cannot offer five times the capacity.
func prepareSlowStore(ctx context.Context, r *run) (ours, baseline side) {
	u := must(url.Parse(string(r.newDatabase(ctx))))
	link := must(testenv.OpenProxy(ctx, u.Host))
	r.closeAtEnd(link)
	link.Narrow(2 << 20)
	u.Host = link.Addr()
	return prepareOverload(ctx, r, database(u.String()))
}

// prepareOverload compares a server that is offered five times its capacity with the same server at its best.
func prepareOverload(ctx context.Context, r *run, store database) (ours, baseline side) {
	g := r.startGaojian(ctx, setup{Store: store, NoProjectors: true, Flags: []string{"--max-calls=2048"}})
	acknowledged := g.countSubmits(0)
	var refused, refusing atomic.Int64
	submit := func(ctx context.Context, _ *rand.Rand) error {
		began := time.Now()
		_, err := g.submit(ctx)
		if client.Reason(err) == "OVERLOADED" {
			refused.Add(1)
			refusing.Add(int64(time.Since(began)))
			return nil
		}
		acknowledged.Add(1)
		return err
	}
	// goodput counts only the submits that were stored.
	goodput := func(work func()) sample {
		before, began := acknowledged.Load(), time.Now()
		work()
		return rateOf(int(acknowledged.Load()-before), time.Since(began))
	}
	best := func(ctx context.Context, length time.Duration) sample {
		return goodput(func() { r.closedLoop(ctx, overloadBest, length, submit) })
	}
	length := sized(r, 5*time.Second, 3*time.Second)
	capacity := best(ctx, length).value

	ours = g.measuring(func(ctx context.Context) sample {
		refused.Store(0)
		refusing.Store(0)
		// The round ends on time even if the driver falls behind, and then "offered" says so.
		began := time.Now()
		flood := atRate(overloadFactor*capacity, func(offset time.Duration) bool { return max(offset, time.Since(began)) < length })
		s := goodput(func() { must(r.drive(ctx, overloadCallers, submit, flood)) })
		shed := refused.Load()
		s.extra = map[string]float64{
			"offered/capacity": float64(int64(s.ops)+shed) / length.Seconds() / capacity,
			"refusal ms":       milliseconds(time.Duration(refusing.Load() / max(shed, 1))),
		}
		s.extra["just after/capacity"] = best(ctx, length/5).value / capacity
		return s
	})
	return ours, g.measuring(func(ctx context.Context) sample { return best(ctx, length) })
}
