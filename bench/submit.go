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
			prepare: func(ctx context.Context, r *run) (side, side) { return prepareSubmits(ctx, r, callers) },
		})
	}
}

func prepareSubmits(ctx context.Context, r *run, callers int) (ours, baseline side) {
	g, conventional := r.startGaojian(ctx, setup{NoProjectors: true}), r.startBaseline(ctx)
	ours = r.saturate(g.process, callers, submits(g.process, g.countSubmits(0)))
	return ours, r.saturate(conventional, callers, submits(conventional, new(atomic.Int64)))
}

func submits(s *process, count *atomic.Int64) operation {
	return func(ctx context.Context, _ *rand.Rand) error {
		_, err := s.submit(ctx)
		count.Add(1)
		return err
	}
}
