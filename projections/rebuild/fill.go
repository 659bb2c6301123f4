package rebuild

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
)

const poll = 50 * time.Millisecond

// fill projects the build until readers have it.
func (r *Rebuilder) fill(ctx context.Context, run *job.Run[state]) error {
	working, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop(nil)

	quotas := make(chan int, 1)
	workers.Go(func() { stop(grant(working, run, quotas)) })
	var behind atomic.Int32
	behind.Store(int32(len(r.store.Shards())))
	for _, shard := range r.store.Shards() {
		p := &projections.Projector{Shard: shard, Model: r.model, Build: run.State.Build, Log: r.log}
		workers.Go(func() { stop(project(working, p, quotas, sync.OnceFunc(func() { behind.Add(-1) }))) })
	}

	for swapping := false; ; {
		builds, err := r.model.Builds(ctx)
		switch build := run.State.Build; {
		case err != nil:
			return err
		case !builds.Has(build):
			return errRetry
		case swapping && builds.Next == build:
			return postpone(ctx)
		}
		if swapping, err = r.oversee(ctx, run, builds, behind.Load() == 0); err != nil || builds.Served == run.State.Build {
			return err
		}
		select {
		case <-time.After(poll):
		case <-working.Done():
			return context.Cause(working)
		}
	}
}

// grant hands out the right to copy snapshots, as fast as the operator allows.
func grant(ctx context.Context, run *job.Run[state], quotas chan<- int) error {
	for {
		quota := projections.CopySize
		if rate := run.Steering().Rate; rate > 0 {
			quota = int(min(rate/10+1, projections.CopySize))
		}
		if err := run.Pace(ctx, quota); err != nil {
			return err
		}
		select {
		case quotas <- quota:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// project works on one shard until ctx ends or a step fails. It calls level whenever the build has all of the shard.
func project(ctx context.Context, p *projections.Projector, quotas <-chan int, level func()) error {
	for quota := 0; ; {
		more, err := p.Step(ctx, quota)
		if err != nil {
			return err
		}
		wanted, wait := quotas, poll
		if p.At().Full() {
			if wanted = nil; !more {
				level()
			}
		}
		if more && (quota == 0 || wanted == nil) {
			wait = 0
		}
		select {
		case quota = <-wanted:
		case <-time.After(wait):
			quota = 0
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// oversee reports progress, and makes the build current once it is level with the shards. The model's runner then has it served.
func (r *Rebuilder) oversee(ctx context.Context, run *job.Run[state], builds projections.Builds, level bool) (swapping bool, err error) {
	build := run.State.Build
	at, err := r.model.Checkpoints(ctx, build)
	if err != nil {
		return false, err
	}
	var copied int64
	for _, c := range at {
		copied += c.Copied
	}
	if !level && builds.Next == build {
		total := run.State.Total
		if total > 0 {
			total = max(total, copied)
		}
		run.Report("copying", copied, total)
		return false, nil
	}

	run.Report("swapping", copied, copied)
	if builds.Next == build {
		return true, r.model.Arrange(ctx, builds, projections.Builds{Served: builds.Served, Current: build})
	}
	return true, nil
}

var errSwapUndone = fault.New(fault.Unavailable, "REBUILD_SWAP_UNDONE",
	"the new build could not catch up with every shard in time, so the old one goes on serving; the rebuild will try again")

// postpone follows a swap that was undone. It waits until every runner has given up on that swap, so that none takes the next for it.
func postpone(ctx context.Context) error {
	select {
	case <-time.After(projections.SwapPatience):
	case <-ctx.Done():
	}
	return errSwapUndone
}
