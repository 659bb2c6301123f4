package projections

import (
	"context"
	"log/slog"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
)

// Pace is how eagerly a shard is followed.
type Pace struct {
	// Poll is how often to look for other instances' commits. This one's wake the follower at once.
	Poll time.Duration
	// Linger is the least time from one step to the next, so that a busy shard is read in large batches.
	Linger time.Duration
}

const maxRetryWait = 2 * time.Second

// Follow calls step whenever the shard may have changed, until ctx ends, and
// again at once while step reports more. A step that fails is tried again for
// ever, with pauses; the log says when that starts and ends.
func Follow(ctx context.Context, shard *dbproxy.Shard, pace Pace, log *slog.Logger, step func(context.Context) (more bool, err error)) {
	var retry time.Duration
	for ctx.Err() == nil {
		committed, began := shard.Committed(), time.Now()
		more, err := step(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if retry == 0 {
				log.Error("stopped following the shard, and will keep trying", "shard", shard.Number(), "error", err)
			}
			retry = min(max(2*retry, pace.Poll), maxRetryWait)
			wait(ctx, retry, nil)
		default:
			if retry != 0 {
				log.Info("following the shard again", "shard", shard.Number())
			}
			if retry = 0; !more {
				wait(ctx, pace.Poll, committed)
				if left := pace.Linger - time.Since(began); left > 0 {
					wait(ctx, left, nil)
				}
			}
		}
	}
}

// wait returns after d, on being woken, or when ctx ends.
func wait(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-woken:
	case <-ctx.Done():
	}
}
