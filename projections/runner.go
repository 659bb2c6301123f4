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
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections/follow"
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
	Pace  follow.Pace
	Log   *slog.Logger
	// Leases, for a model that instances share, give each shard to one of them.
	Leases *control.Leases
	// Address tells a shared model from a copy elsewhere, which has leases of its own. It holds no password.
	Address string
	// Hurry, if not nil, announces that a reader waits for the model.
	Hurry *wake.Signal

	current  atomic.Int32 // the current Build, as the keeper last saw it
	once     sync.Once
	follower follow.Follower
}

// Follower returns the follower that Run runs, for a follow.Monitor.
func (r *Runner) Follower() *follow.Follower {
	r.once.Do(func() {
		name := string(r.Model.Name())
		r.follower = follow.Follower{
			Name: name, Doing: "projecting the " + name + " model", Store: r.Store, Pace: r.Pace, Log: r.Log,
			Lease: follow.Lease{Leases: r.Leases, Name: fmt.Sprintf("project/%s/%08x", name, crc32.ChecksumIEEE([]byte(r.Address)))},
			Start: r.start, Reached: r.reached,
		}
	})
	return &r.follower
}

// Run projects until ctx ends.
func (r *Runner) Run(ctx context.Context) error {
	var keeping sync.WaitGroup
	defer keeping.Wait()
	// The keeper's first step comes first, because it gives a new model the build to project.
	begun := make(chan struct{})
	keeping.Go(func() { r.keep(ctx, sync.OnceFunc(func() { close(begun) })) })
	<-begun
	return r.Follower().Run(ctx)
}

// keep looks after the model's builds until ctx ends. It calls stepped after each step, and when it returns.
func (r *Runner) keep(ctx context.Context, stepped func()) {
	defer stepped()
	k := &keeper{store: r.Store, model: r.Model, current: &r.current}
	loop := follow.Loop{Doing: "looking after the " + string(r.Model.Name()) + " model", Pace: follow.Pace{Poll: tendIdle}, Log: r.Log}
	loop.Run(ctx, func(ctx context.Context) (bool, error) {
		busy, err := k.tend(ctx)
		stepped()
		if errors.Is(err, ErrOvertaken) {
			err = nil
		}
		if busy {
			_ = retry.Sleep(ctx, tendBusy)
		}
		return busy, err
	})
}

func (r *Runner) start(shard *dbproxy.Shard) follow.Handler {
	p := &Projector{Shard: shard, Model: r.Model, Log: r.Log.With("projector", r.Model.Name())}
	return func(ctx context.Context) (bool, error) {
		var hurry <-chan struct{}
		if r.Hurry != nil {
			hurry = r.Hurry.Next()
		}
		if p.at.Build != Build(r.current.Load()) {
			p.forget() // After a swap that was undone, the wrong build would go on taking its batches.
		}
		more, err := p.Step(ctx, CopySize)
		if !more {
			follow.Pause(ctx, min(time.Duration(p.wrote)*restPerDocument, maxRest), hurry)
		}
		return more, err
	}
}

// reached reads a shard's mark from the model, so it is known whichever instance projects.
func (r *Runner) reached(ctx context.Context, shard idgen.Shard) (*eventlog.Mark, error) {
	at, err := CheckpointOf(ctx, r.Model, shard)
	if err != nil {
		return nil, err
	}
	if !at.Full() {
		return nil, fmt.Errorf("filling: %d archives so far", at.Copied)
	}
	return &at.Mark, nil
}
