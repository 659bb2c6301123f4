package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// operation is one call. Its first error ends the run.
type operation func(context.Context, *rand.Rand) error

// closedLoop has each caller make its next call as soon as the last is answered.
func (r *run) closedLoop(ctx context.Context, callers int, length time.Duration, op operation) (sample, error) {
	end := time.Now().Add(length)
	return r.drive(ctx, callers, op, func() (time.Time, bool) {
		now := time.Now()
		return now, now.Before(end)
	})
}

// fixedRate makes calls on a schedule. A latency counts from when the call was
// due, so a stall is charged to every call that it held up.
func (r *run) fixedRate(ctx context.Context, callers int, perSecond float64, length time.Duration, op operation) (sample, error) {
	began := time.Now()
	var calls atomic.Int64
	return r.drive(ctx, callers, op, func() (time.Time, bool) {
		offset := time.Duration(float64(calls.Add(1)-1) / perSecond * float64(time.Second))
		return began.Add(offset), offset < length
	})
}

// repeat makes a number of calls, as fast as the callers can.
func (r *run) repeat(ctx context.Context, callers, times int, op operation) (sample, error) {
	var calls atomic.Int64
	return r.drive(ctx, callers, op, func() (time.Time, bool) { return time.Now(), calls.Add(1) <= int64(times) })
}

func (r *run) drive(ctx context.Context, callers int, op operation, schedule func() (due time.Time, more bool)) (sample, error) {
	latencies := make([][]time.Duration, callers)
	calling, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i := range callers {
		random := rand.New(rand.NewPCG(r.Seed, uint64(r.next())))
		calling.Go(func() error {
			for due, more := schedule(); more; due, more = schedule() {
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

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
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
	return func(ctx context.Context) (sample, error) {
		length := sized(r, 5*time.Second, 2*time.Second)
		if _, err := r.closedLoop(ctx, callers, length/5, op); err != nil {
			return sample{}, err
		}
		return s.measure(ctx, func() (sample, error) { return r.closedLoop(ctx, callers, length, op) })
	}
}
