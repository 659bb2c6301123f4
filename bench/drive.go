package main

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/internal/retry"
)

// operation is one call. Its first error ends the run.
type operation func(context.Context, *rand.Rand) error

// closedLoop has each caller make its next call as soon as the last is answered.
func (r *run) closedLoop(ctx context.Context, callers int, length time.Duration, op operation) sample {
	end := time.Now().Add(length)
	return must(r.drive(ctx, callers, op, func() (time.Time, bool) {
		now := time.Now()
		return now, now.Before(end)
	}))
}

// fixedRate makes calls on a schedule. A latency counts from when the call was
// due, so a stall is charged to every call that it held up.
func (r *run) fixedRate(ctx context.Context, callers int, perSecond float64, length time.Duration, op operation) sample {
	return must(r.drive(ctx, callers, op, atRate(perSecond, func(offset time.Duration) bool { return offset < length })))
}

// schedule says when the next call is due, and whether to make it. Many callers share one.
type schedule func() (due time.Time, more bool)

// atRate is a schedule that begins now, and goes on while more accepts a call's distance from that beginning.
func atRate(perSecond float64, more func(offset time.Duration) bool) schedule {
	began := time.Now()
	var calls atomic.Int64
	return func() (time.Time, bool) {
		offset := time.Duration(float64(calls.Add(1)-1) / perSecond * float64(time.Second))
		return began.Add(offset), more(offset)
	}
}

// repeat makes a number of calls, as fast as the callers can.
func (r *run) repeat(ctx context.Context, callers, times int, op operation) sample {
	var calls atomic.Int64
	return must(r.drive(ctx, callers, op, func() (time.Time, bool) { return time.Now(), calls.Add(1) <= int64(times) }))
}

func (r *run) drive(ctx context.Context, callers int, op operation, next schedule) (sample, error) {
	latencies := make([][]time.Duration, callers)
	calling, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i := range callers {
		random := rand.New(rand.NewPCG(r.Seed, uint64(r.next())))
		calling.Go(func() error {
			for due, more := next(); more; due, more = next() {
				if err := sleep(ctx, time.Until(due)); err != nil {
					return err
				}
				if err := op(ctx, random); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(due))
			}
			return nil
		})
	}
	err := calling.Wait()
	return sampleOf(time.Since(began), slices.Concat(latencies...)), err
}

// sleep sets no timer for a call that is due already, since the callers share the machine with what they measure.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	return retry.Sleep(ctx, d)
}

// poll calls done, with a rest in between, until it returns true or an error.
func poll(ctx context.Context, rest time.Duration, done func() (bool, error)) error {
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if err := sleep(ctx, rest); err != nil {
			return err
		}
	}
}

// timed returns the rate of work that does a number of operations.
func timed(ops int, work func()) sample {
	began := time.Now()
	work()
	return rateOf(ops, time.Since(began))
}

// rateOf returns a sample whose value is operations a second.
func rateOf(ops int, elapsed time.Duration) sample {
	return sample{ops: ops, value: float64(ops) / elapsed.Seconds()}
}

// sampleOf is rateOf with percentiles, by nearest rank. It sorts the latencies.
func sampleOf(elapsed time.Duration, latencies []time.Duration) sample {
	s := rateOf(len(latencies), elapsed)
	if s.ops > 0 {
		slices.Sort(latencies)
		percentile := func(p float64) time.Duration { return latencies[int(math.Ceil(p*float64(s.ops)/100))-1] }
		s.p50, s.p99, s.longest = percentile(50), percentile(99), percentile(100)
	}
	return s
}

// saturate returns the usual side: a closed loop on one server, after a warm-up.
func (r *run) saturate(s *process, callers int, op operation) side {
	return func(ctx context.Context) sample {
		length := sized(r, 5*time.Second, 2*time.Second)
		r.closedLoop(ctx, callers, length/5, op)
		return s.measure(ctx, func() sample { return r.closedLoop(ctx, callers, length, op) })
	}
}

// meanwhile runs change on another goroutine, and calls on this one, which must return some time after over is set.
func meanwhile(change func() error, calls func(over *atomic.Bool) error) error {
	var (
		changing errgroup.Group
		over     atomic.Bool
	)
	changing.Go(func() error {
		defer over.Store(true)
		return change()
	})
	return errors.Join(calls(&over), changing.Wait())
}

// inParallel sends the items, up to limit of them at a time.
func inParallel[T any](ctx context.Context, limit int, items iter.Seq[T], send func(context.Context, T) error) {
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(limit)
	for item := range items {
		if ctx.Err() != nil {
			break
		}
		sending.Go(func() error { return send(ctx, item) })
	}
	ok(sending.Wait())
}
