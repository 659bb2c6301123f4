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

func (in *Instance) openCommands(ctx context.Context) (err error) {
	if in.Config.TrashLife < 0 {
		return errors.New("--trash-life must not be negative")
	}
	if !in.isShadow { // A process has one exporter.
		flush := tracing.Export(ctx, in.Log)
		in.onClose(func() error { flush(); return nil })
	}

	in.Commands = command.New(in.Store, command.WithTrashLife(in.Config.TrashLife))
	archives := query.NewArchives(in.Store)
	if err := in.openFlows(ctx); err != nil {
		return err
	}
	if err := in.Commands.Categories().Refresh(ctx); err != nil {
		return err
	}
	in.addTask("settings", func(ctx context.Context) error { return in.Commands.FollowSettings(ctx, in.Log) })
	in.addService(api.Categories(in.Commands.Categories(), in.Log))
	in.addService(api.Tasks(in.Commands))
	in.addService(api.Archives(in.Commands, archives))
	in.addService(api.Imports(in.Commands, archives))
	in.addTaskFor(Scheduler, "timers", in.unless(func(ctx context.Context) error { return in.Commands.RunTimers(ctx, in.Log) }, control.ReadOnly))

	if in.Stats, err = stats.Open(ctx, sqldb.FileURL(in.dataFile("stats.db"))); err != nil {
		return err
	}
	in.onClose(in.Stats.Close)
	if in.has(API) { // Only those instances fill the statistics.
		in.Metrics.MustRegister(in.Stats.Metrics())
	}
	if in.has(Scheduler) { // Every store has one, and a large fleet then does not repeat the reads on each instance.
		in.Metrics.MustRegister(stats.BacklogMetrics(in.Store))
	}
	in.addService(api.Production(in.Commands, archives, in.Stats, in.Store.Control()))
	return nil
}

func (in *Instance) openFlows(ctx context.Context) error {
	in.addService(api.Flows(in.Commands, in.Log))
	if in.Config.Flows == "" {
		_, err := in.Commands.StoredFlows(ctx)
		return err
	}
	text, err := os.ReadFile(in.Config.Flows)
	if err != nil {
		return err
	}
	if err := in.Commands.ExpectFlows(ctx, control.Flows(text)); err != nil {
		return fmt.Errorf("%s: %w", in.Config.Flows, err)
	}
	return nil
}

// CountingConfig shapes how interactions become totals.
type CountingConfig struct {
	MergeWindow time.Duration `default:"5s" help:"The least time between two changes of an archive's counts."`
}

// A shorter window would only keep idle shards busy.
const minMergeWindow = 10 * time.Millisecond

func (in *Instance) openCounting(context.Context) error {
	window := in.Config.MergeWindow
	if window < minMergeWindow {
		return fmt.Errorf("--merge-window is %v; it must be at least %v", window, minMergeWindow)
	}
	in.Counts = counts.New(in.Store, in.Log, in.Metrics)
	in.addTask("interactions", in.Counts.Run)
	in.addService(api.Interactions(in.Counts))
	in.addService(api.Bulk(in.Commands, in.Log))
	merge := func(ctx context.Context) error { return in.Counts.Merge(ctx, window, in.Leases) }
	in.addTaskFor(Scheduler, "merge", in.unless(merge, control.CountsOff, control.ReadOnly))
	return nil
}
