package main

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/server"
)

func init() { actions["quiet"] = quiet }

// quiet returns once every follower has read the logs, so that no round pays for relaying what was loaded before it.
func (g *gaojian) quiet(ctx context.Context) error { return g.do(ctx, "quiet", "") }

func quiet(ctx context.Context, instance *server.Instance, _ string) error {
	for slices.ContainsFunc(instance.Lags.Measure(ctx), func(lag projections.Lag) bool { return lag.Entries > 0 }) {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
