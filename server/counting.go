package server

import (
	"context"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy/control"
)

// CountingConfig shapes how interactions become totals.
type CountingConfig struct {
	MergeWindow time.Duration `default:"5s" help:"The least time between two changes of an archive's counts."`
}

// Counting is what takes in interactions.
type Counting struct {
	Counts *counts.Service
}

// A shorter window would only keep idle shards busy.
const minMergeWindow = 10 * time.Millisecond

func (a *Instance) openCounting(context.Context) error {
	window := a.Config.MergeWindow
	if window < minMergeWindow {
		return fmt.Errorf("--merge-window is %v; it must be at least %v", window, minMergeWindow)
	}
	a.Counts = counts.New(a.Store, a.Log, a.Metrics)
	a.addTask("interactions", a.Counts.Run)
	a.addService(api.Interactions(a.Counts))
	a.addService(api.Bulk(a.Commands, a.Log))
	merge := func(ctx context.Context) error { return a.Counts.Merge(ctx, window, a.Leases) }
	a.addTaskFor(Scheduler, "merge", a.unless(merge, control.CountsOff, control.ReadOnly))
	return nil
}
