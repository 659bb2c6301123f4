package follow

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/wake"
)

// Pace is how eagerly a handler is called.
type Pace struct {
	// Poll is how often to look for changes that nothing announces, such as other instances' commits.
	Poll time.Duration
	// Linger is the least time from one call to the next, so that a busy source is read in large pages.
	Linger time.Duration
	// MaxRetry is the longest pause after a failure. Pauses begin at Poll and double. Zero means two seconds.
	MaxRetry time.Duration
}

const usualMaxRetry = 2 * time.Second

// Loop calls a handler again and again. A Follower has one for each shard.
// Use it directly to follow something else, such as a read model or a second site's home.
type Loop struct {
	Doing string // for the log, such as "following home"
	Pace  Pace
	Log   *slog.Logger
	// Changed and Hurry each end the wait for the next poll. Either may be nil.
	Changed func() <-chan struct{}
	Hurry   *wake.Signal
}

// Run calls handle until ctx ends. It logs when failures begin and when they end.
func (l Loop) Run(ctx context.Context, handle Handler) {
	waits := retry.Backoff(l.Pace.Poll, cmp.Or(l.Pace.MaxRetry, usualMaxRetry))
	outage := retry.Outage{Log: l.Log, Level: slog.LevelError, Began: l.Doing + " has failed, and will be tried again", Ended: l.Doing + " works again"}
	for ctx.Err() == nil {
		// The channels are taken first, so that a change during the call is not missed.
		var changed, hurried <-chan struct{}
		if l.Changed != nil {
			changed = l.Changed()
		}
		if l.Hurry != nil {
			hurried = l.Hurry.Next()
		}
		began := time.Now()
		more, err := handle(ctx)
		outage.Note(ctx, err)
		if err != nil {
			_ = retry.Sleep(ctx, waits.NextBackOff())
			continue
		}
		waits.Reset()
		if more {
			continue
		}
		select {
		case <-time.After(l.Pace.Poll):
		case <-changed:
		case <-hurried:
		case <-ctx.Done():
		}
		_ = retry.Sleep(ctx, l.Pace.Linger-time.Since(began))
	}
}

// Until asks check whether a follower has got somewhere, until it has, check fails or ctx
// ends. It asks again after poll, or sooner if changed, which may be nil, announces something.
func Until(ctx context.Context, poll time.Duration, changed func() <-chan struct{}, check func() (done bool, err error)) error {
	for {
		var next <-chan struct{}
		if changed != nil {
			next = changed()
		}
		if done, err := check(); done || err != nil {
			return err
		}
		Pause(ctx, poll, next)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// Pause is a sleep that also ends when woken is closed.
func Pause(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-woken:
	case <-ctx.Done():
	}
}
