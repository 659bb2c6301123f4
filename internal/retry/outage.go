package retry

import (
	"context"
	"log/slog"
)

// Outage logs when a loop starts to fail and when it recovers, and nothing in between.
// It is for one goroutine.
type Outage struct {
	Log   *slog.Logger
	Level slog.Level // of the first failure
	// The messages for the first failure, and for the first success after it.
	Began, Ended string

	failing bool
}

// Note takes the outcome of one try. It ignores a try that the end of ctx may have cut short.
func (o *Outage) Note(ctx context.Context, err error) {
	if ctx.Err() != nil || o.failing == (err != nil) {
		return
	}
	o.failing = err != nil
	if o.failing {
		o.Log.Log(ctx, o.Level, o.Began, "error", err)
	} else {
		o.Log.InfoContext(ctx, o.Ended)
	}
}
