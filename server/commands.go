package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/tracing"
	"github.com/gaojian/gaojian/projections/stats"
	"github.com/gaojian/gaojian/query"
)

// WriteConfig shapes how archives are produced.
type WriteConfig struct {
	TrashLife time.Duration `default:"720h" help:"How long the trash keeps an archive deleted from now on, before it is purged; 0 for ever."`
	Flows     string        `placeholder:"FILE" help:"A YAML file of production flows, for a store that has none yet. 'gaojian flows set' changes them."`
}

func (a *Instance) openCommands(ctx context.Context) (err error) {
	if a.Config.TrashLife < 0 {
		return errors.New("--trash-life must not be negative")
	}
	if !a.isShadow { // A process has one exporter.
		flush := tracing.Export(ctx, a.Log)
		a.onClose(func() error { flush(); return nil })
	}

	a.Commands = command.New(a.Store, command.WithTrashLife(a.Config.TrashLife))
	archives := query.NewArchives(a.Store)
	if err := a.openFlows(ctx); err != nil {
		return err
	}
	a.addService(api.Tasks(a.Commands))
	a.addService(api.Archives(a.Commands, archives))
	a.addService(api.Imports(a.Commands, archives))
	a.addTaskFor(Scheduler, "timers", a.unless(func(ctx context.Context) error { return a.Commands.RunTimers(ctx, a.Log) }, control.ReadOnly))

	if a.Stats, err = stats.Open(ctx, sqldb.FileURL(a.dataFile("stats.db"))); err != nil {
		return err
	}
	a.onClose(a.Stats.Close)
	a.addService(api.Production(a.Commands, archives, a.Stats))
	return nil
}

func (a *Instance) openFlows(ctx context.Context) error {
	a.addService(api.Flows(a.Commands, a.Log))
	a.addTask("flows", func(ctx context.Context) error { return a.Commands.FollowFlows(ctx, a.Log) })
	if a.Config.Flows == "" {
		_, err := a.Commands.StoredFlows(ctx)
		return err
	}
	text, err := os.ReadFile(a.Config.Flows)
	if err != nil {
		return err
	}
	if err := a.Commands.ExpectFlows(ctx, control.Flows(text)); err != nil {
		return fmt.Errorf("%s: %w", a.Config.Flows, err)
	}
	return nil
}

// CountingConfig shapes how interactions become totals.
type CountingConfig struct {
	MergeWindow time.Duration `default:"5s" help:"The least time between two changes of an archive's counts."`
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
