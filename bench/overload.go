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
	register(scenario{name: "overload-cpu", unit: "submits/s", target: 0.8, prepare: func(ctx context.Context, r *run) (ours, baseline side, err error) {
		return prepareOverload(ctx, r, "")
	}})
}

const (
	overloadFactor = 5
	// overloadCallers exceeds the places of a lane, and fits the streams of one connection.
	overloadCallers = 4000
	overloadBest    = 1024 // callers, at which submits are quickest
)

// prepareSlowStore makes the store the limit. Where the processors are, callers that share them cannot offer five times the capacity.
func prepareSlowStore(ctx context.Context, r *run) (ours, baseline side, err error) {
	store, err := r.newDatabase(ctx)
	if err != nil {
		return nil, nil, err
	}
	u, err := url.Parse(string(store))
	if err != nil {
		return nil, nil, err
	}
	link, err := testenv.OpenProxy(ctx, u.Host)
	if err != nil {
		return nil, nil, err
	}
	r.cleanup(func(context.Context) error { return link.Close() })
	link.Narrow(2 << 20)
	u.Host = link.Addr()
	return prepareOverload(ctx, r, database(u.String()))
}

// prepareOverload compares a server that is offered five times its capacity with the same server at its best.
func prepareOverload(ctx context.Context, r *run, store database) (ours, baseline side, err error) {
	g, err := r.startGaojian(ctx, setup{Store: store, NoProjectors: true, Flags: []string{"--max-calls=2048"}})
	if err != nil {
		return nil, nil, err
	}
	var acknowledged, refused, refusing atomic.Int64
	r.afterwards(func(context.Context) error { return g.holds(int(acknowledged.Load())) })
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
	goodput := func(work func() (sample, error)) (sample, error) {
		before, began := acknowledged.Load(), time.Now()
		_, err := work()
		return rateOf(int(acknowledged.Load()-before), time.Since(began)), err
	}
	length := sized(r, 5*time.Second, 3*time.Second)
	best := func(ctx context.Context, length time.Duration) (sample, error) {
		return goodput(func() (sample, error) { return r.closedLoop(ctx, overloadBest, length, submit) })
	}
	capacity, err := best(ctx, length)

	baseline = func(ctx context.Context) (sample, error) {
		return g.measure(ctx, func() (sample, error) { return best(ctx, length) })
	}
	ours = func(ctx context.Context) (sample, error) {
		refused.Store(0)
		refusing.Store(0)
		return g.measure(ctx, func() (sample, error) {
			// The round ends on time even if the driver falls behind, and then "offered" says so.
			began, step := time.Now(), time.Duration(float64(time.Second)/(overloadFactor*capacity.value))
			var calls atomic.Int64
			s, err := goodput(func() (sample, error) {
				return r.drive(ctx, overloadCallers, submit, func() (time.Time, bool) {
					offset := time.Duration(calls.Add(1)) * step
					return began.Add(offset), max(offset, time.Since(began)) < length
				})
			})
			if err != nil {
				return s, err
			}
			shed := refused.Load()
			s.extra = map[string]float64{
				"offered/capacity": float64(int64(s.ops)+shed) / length.Seconds() / capacity.value,
				"refusal ms":       milliseconds(time.Duration(refusing.Load() / max(shed, 1))),
			}
			after, err := best(ctx, length/5)
			s.extra["just after/capacity"] = after.value / capacity.value
			return s, err
		})
	}
	return ours, baseline, err
}
