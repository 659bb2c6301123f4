// Package follow is the one way to keep up with a shard's log and totals.
//
// A position in a shard's changes is an eventlog.Mark. Read goes on from one and never skips
// a change: if the shard's history no longer leads on from the mark, that is an error (see Lost).
// A Follower runs a Handler on each shard. It owns the lease, the polling, the retries, the alarm
// and, through a Monitor, the lag. The handler only applies changes, and stores its mark together
// with what it made of them, so that the two cannot disagree after a crash.
package follow

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/internal/wake"
)

// Handler applies a page of one shard's changes, and reports whether there is more to do at once.
// If it fails it is called again, for ever, and must then go on from what it has stored.
type Handler func(context.Context) (more bool, err error)

// Follower runs a handler on every shard of a store.
type Follower struct {
	Name  string // as `gaojian status` and the metrics show it
	Doing string // for the log and the alarm, such as "publishing archive.public"
	Store *dbproxy.Store
	Pace  Pace
	Log   *slog.Logger
	Lease Lease

	// Start returns a shard's handler. It is called anew each time that this instance takes the shard over.
	Start func(*dbproxy.Shard) Handler
	// Reached tells a Monitor how far a shard has been handled, or nil if that is
	// unknown, and what holds the follower up, if anything. It may return both.
	Reached func(context.Context, idgen.Shard) (*eventlog.Mark, error)

	// Hurry, if not nil, has every shard's handler called without waiting for the next poll.
	Hurry *wake.Signal
	// Alarm goes off when a handler keeps failing. If it is nil, each failure shows at once, as a problem in the lag.
	Alarm *alarm.Failures
	// Excused, if not nil, picks the failures that are only logged, because another alarm covers them.
	Excused func(error) bool

	shards dbproxy.PerShard[shardState]
}

type shardState struct {
	following atomic.Bool
	failure   atomic.Pointer[error] // of the handler's last call
}

// Run follows every shard whose lease this instance gets, until ctx ends.
func (f *Follower) Run(ctx context.Context) error {
	return f.Store.OnEach(func(shard *dbproxy.Shard) error {
		f.Lease.Do(ctx, fmt.Sprint(shard.Number()), func(ctx context.Context) { f.Follow(ctx, shard) })
		return nil
	})
}

// Follow follows one shard until ctx ends. It takes no lease, so that several followers can share their caller's.
func (f *Follower) Follow(ctx context.Context, shard *dbproxy.Shard) {
	state, handle := f.shards.Of(shard.Number()), f.Start(shard)
	loop := Loop{Doing: fmt.Sprintf("%s of shard %d", f.Doing, shard.Number()), Pace: f.Pace, Log: f.Log, Changed: shard.Committed, Hurry: f.Hurry}
	note := func(err error) {
		if f.Excused != nil && f.Excused(err) {
			err = nil
		}
		if f.Alarm != nil {
			f.Alarm.Note(loop.Doing, err)
		} else {
			state.failure.Store(&err)
		}
	}
	state.following.Store(true)
	defer state.following.Store(false)
	defer note(nil)
	loop.Run(ctx, func(ctx context.Context) (bool, error) {
		more, err := handle(ctx)
		note(err)
		return more, err
	})
}

// Following reports whether this instance is following a shard at the moment.
func (f *Follower) Following(shard idgen.Shard) bool { return f.shards.Of(shard).following.Load() }

// failure returns what this instance's last try at a shard failed with.
func (f *Follower) failure(shard idgen.Shard) error {
	if last := f.shards.Of(shard).failure.Load(); last != nil {
		return *last
	}
	return nil
}

// Lease gives each part of some work to one of the instances that share the work's target.
// With the zero value, every instance does all of it. A lease only saves work: a paused
// process can outlive its lease, so the target must also refuse a writer that is out of date.
type Lease struct {
	Leases *control.Leases
	Name   string
}

// Do runs work whenever this instance has the lease for a part, until ctx ends. Work must return when its own context ends.
func (l Lease) Do(ctx context.Context, part string, work func(context.Context)) {
	if l.Leases == nil {
		work(ctx)
		return
	}
	// The only error is that ctx has ended.
	_ = l.Leases.Do(ctx, l.Name+"/"+part, func(leased context.Context, _ control.Token) error {
		work(leased)
		return nil
	})
}
