package rebuild

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

const poll = 50 * time.Millisecond

// fill projects the build until readers have it.
func (r *Rebuilder) fill(ctx context.Context, run *job.Run[state]) error {
	working, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop(nil)

	build, quotas := run.State.Build, make(chan int, 1)
	var caughtUp dbproxy.PerShard[atomic.Bool]
	follower := &follow.Follower{
		Doing: "rebuilding the " + string(r.model.Name()) + " model", Store: r.store, Pace: follow.Pace{Poll: poll, Linger: poll}, Log: r.log,
		Start: func(shard *dbproxy.Shard) follow.Handler {
			p := &projections.Projector{Shard: shard, Model: r.model, Build: build, Log: r.log}
			return filler(p, quotas, caughtUp.Of(shard.Number()), stop)
		},
	}
	workers.Go(func() { stop(grant(working, run, quotas)) })
	workers.Go(func() { stop(follower.Run(working)) })

	swapping := false
	err := follow.Until(working, poll, nil, func() (served bool, err error) {
		builds, err := r.model.Builds(ctx)
		switch {
		case err != nil:
			return false, err
		case !builds.Has(build):
			return false, errRetry
		case swapping && builds.Next == build:
			// The swap was undone. Every runner must have given up on it before the next begins, or one could confuse the two.
			_ = retry.Sleep(ctx, projections.SwapPatience)
			return false, errSwapUndone
		}
		behind := slices.ContainsFunc(r.store.Shards(), func(shard *dbproxy.Shard) bool { return !caughtUp.Of(shard.Number()).Load() })
		swapping, err = r.oversee(ctx, run, builds, !behind)
		return builds.Served == build, err
	})
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(working), err)
	}
	return err
}

// filler returns the handler that fills one shard's part of a build. It sets caughtUp once the
// build has all of the shard. A failure goes to fail, since the job decides whether to try again.
func filler(p *projections.Projector, quotas <-chan int, caughtUp *atomic.Bool, fail func(error)) follow.Handler {
	quota := 0
	return func(ctx context.Context) (bool, error) {
		more, err := p.Step(ctx, quota)
		if err != nil {
			fail(err)
			return false, err
		}
		logHasMore := more && quota == 0
		quota = 0
		if p.At().Full() {
			caughtUp.CompareAndSwap(false, !more)
			return more, nil
		}
		// The log is followed even while the job is paused, so the wait for a quota is short.
		patience := poll
		if logHasMore {
			patience = 0
		}
		select {
		case quota = <-quotas:
		case <-time.After(patience):
		case <-ctx.Done():
		}
		return true, nil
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

// oversee reports progress, and makes the build current once it has caught up with the shards. The model's runner then has it served.
func (r *Rebuilder) oversee(ctx context.Context, run *job.Run[state], builds projections.Builds, caughtUp bool) (swapping bool, err error) {
	build := run.State.Build
	at, err := r.model.Checkpoints(ctx, build)
	if err != nil {
		return false, err
	}
	var copied int64
	for _, c := range at {
		copied += c.Copied
	}
	if !caughtUp && builds.Next == build {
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
