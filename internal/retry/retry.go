// Package retry is how work waits and tries again: a sleep that honours its
// context, waits that double, and one log line at each end of an outage.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Sleep waits for d, or until ctx ends, and then returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Backoff returns a series of waits that begins with first and doubles up to longest.
func Backoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: min(first, longest), MaxInterval: longest, Multiplier: 2}
}

// Policy says how often, and for how long, an operation is tried.
type Policy struct {
	// The waits double from First to Longest. Each is then varied by up to half,
	// so that callers who failed together do not come back together.
	First, Longest time.Duration
	// No wait is begun that would end later than this after the first try began. Zero sets no limit.
	Patience time.Duration
}

// Do calls try until it returns anything but an error marked by Again or After, or until the
// patience runs out. It returns the last error without its mark, or ctx's cause if ctx ends a wait.
func (p Policy) Do(ctx context.Context, try func() error) error {
	waits := &flooredWaits{ExponentialBackOff: Backoff(p.First, p.Longest)}
	waits.RandomizationFactor = 0.5
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		err = try()
		if marked, ok := errors.AsType[transient](err); ok {
			waits.floor = marked.floor
			return none, marked.error
		}
		return none, backoff.Permanent(err)
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(p.Patience))

	switch stopped := backoff.AsRetryError(err); {
	case stopped == nil:
		return nil
	case errors.Is(stopped.Cause, backoff.ErrPermanent), errors.Is(stopped.Cause, backoff.ErrMaxElapsedTime):
		return stopped.LastErr
	default:
		return stopped.Cause
	}
}

// Again marks an error as one after which Do should try again. Again(nil) is nil.
func Again(err error) error { return After(0, err) }

// After is Again for a failure that came with a request to wait at least d.
func After(d time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return transient{error: err, floor: d}
}

type transient struct {
	error
	floor time.Duration
}

// flooredWaits keeps growing when a wait is asked for, where the library's RetryAfter would start again.
type flooredWaits struct {
	*backoff.ExponentialBackOff
	floor time.Duration
}

func (w *flooredWaits) NextBackOff() time.Duration {
	return max(w.floor, w.ExponentialBackOff.NextBackOff())
}
