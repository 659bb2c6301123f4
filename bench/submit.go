package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

func init() {
	for callers, target := range map[int]float64{1: 0.9, 256: 3, 1024: 4} {
		register(scenario{
			name: fmt.Sprint("submit-", callers), unit: "submits/s", target: target,
			prepare: func(ctx context.Context, r *run) (side, side, error) { return prepareSubmits(ctx, r, callers) },
		})
	}
}

func prepareSubmits(ctx context.Context, r *run, callers int) (ours, baseline side, err error) {
	g, err := r.startGaojian(ctx, setup{NoProjectors: true})
	if err != nil {
		return nil, nil, err
	}
	conventional, err := r.startBaseline(ctx)
	if err != nil {
		return nil, nil, err
	}
	var acknowledged atomic.Int64
	r.afterwards(func(context.Context) error { return g.holds(int(acknowledged.Load())) })
	return r.saturate(g.process, callers, submits(g.process, &acknowledged)), r.saturate(conventional, callers, submits(conventional, new(atomic.Int64))), nil
}

func submits(s *process, count *atomic.Int64) operation {
	return func(ctx context.Context, _ *rand.Rand) error {
		_, err := s.submit(ctx)
		count.Add(1)
		return err
	}
}
