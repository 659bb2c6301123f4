package projections

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/wake"
)

// How often a model's builds are looked after.
const (
	tendBusy = 25 * time.Millisecond
	tendIdle = 200 * time.Millisecond
)

// After a step, a shard's projector rests for a time that grows with what it wrote. So a
// lone change shows at once, while a busy shard is taken in a few large batches, which
// cost far less, and in which an archive's quick changes come to one write.
const (
	restPerDocument = 10 * time.Millisecond
	maxRest         = 200 * time.Millisecond
)

// Runner keeps one model in step with every shard, and fills it whenever it is new or lost.
type Runner struct {
	Store *dbproxy.Store
	Model Model
	Pace  Pace
	Log   *slog.Logger
	// Leases, for a model that instances share, give each shard to one of them.
	// They only save work: the model's check of the turn is what keeps it right.
	Leases *control.Leases
	// Place tells the model from a copy elsewhere, which has leases of its own. It holds no password.
	Place string
	// Hurry, if not nil, announces that a reader waits for the model.
	Hurry *wake.Signal

	trouble atomic.Pointer[[]atomic.Pointer[error]] // by shard, what its last step failed with
}

// Run projects until ctx ends.
func (r *Runner) Run(ctx context.Context) error {
	log := r.Log.With("projector", r.Model.Name())
	trouble := make([]atomic.Pointer[error], len(r.Store.Shards()))
	r.trouble.Store(&trouble)

	var workers sync.WaitGroup
	begun := make(chan struct{})
	k := &keeper{store: r.Store, model: r.Model}
	workers.Go(func() { k.run(ctx, log, sync.OnceFunc(func() { close(begun) })) })
	<-begun
	for i, shard := range r.Store.Shards() {
		follow := func(ctx context.Context, _ control.Token) error {
			defer trouble[i].Store(nil)
			p := &Projector{Shard: shard, Model: r.Model, Log: log}
			Follow(ctx, shard, r.Pace, log, func(ctx context.Context) (bool, error) {
				var hurry <-chan struct{}
				if r.Hurry != nil {
					hurry = r.Hurry.Next()
				}
				if p.at.Build != Build(k.current.Load()) {
					p.forget() // After a swap that was undone, the wrong build would go on taking its batches.
				}
				more, err := p.Step(ctx, CopySize)
				if trouble[i].Store(&err); !more && p.wrote > 0 {
					wait(ctx, min(time.Duration(p.wrote)*restPerDocument, maxRest), hurry)
				}
				return more, err
			})
			return nil
		}
		workers.Go(func() {
			// Both return only when ctx ends.
			if r.Leases == nil {
				_ = follow(ctx, 0)
			} else {
				_ = r.Leases.Hold(ctx, fmt.Sprintf("project/%s/%08x/%d", r.Model.Name(), crc32.ChecksumIEEE([]byte(r.Place)), shard.Number()), follow)
			}
		})
	}
	workers.Wait()
	return nil
}

// run tends the builds until ctx ends, and calls tended after each step.
func (k *keeper) run(ctx context.Context, log *slog.Logger, tended func()) {
	for failing := false; ; {
		busy, err := k.tend(ctx)
		tended()
		if errors.Is(err, ErrOvertaken) {
			err = nil
		}
		if err != nil && !failing && ctx.Err() == nil {
			log.Error("cannot look after the read model, and will keep trying", "error", err)
		}
		rest := tendIdle
		if failing = err != nil; failing {
			rest = maxRetryWait
		} else if busy {
			rest = tendBusy
		}
		if wait(ctx, rest, nil); ctx.Err() != nil {
			return
		}
	}
}

// Follower describes the runner's model to a Monitor. Its progress is read from
// the model, so it is known whichever instance projects.
func (r *Runner) Follower() Follower {
	return Follower{Name: string(r.Model.Name()), Reached: func(ctx context.Context, shard idgen.Shard) (*eventlog.Mark, error) {
		at, err := CheckpointOf(ctx, r.Model, shard)
		if err != nil {
			return nil, err
		}
		if trouble := r.trouble.Load(); trouble != nil {
			if last := (*trouble)[shard].Load(); last != nil {
				err = *last
			}
		}
		if at.Full() {
			return &at.Mark, err
		}
		return nil, errors.Join(fmt.Errorf("filling: %d archives so far", at.Copied), err)
	}}
}
