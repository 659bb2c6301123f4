package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/tracing"
	"github.com/gaojian/gaojian/projections/stats"
)

// WriteConfig shapes how archives are produced.
type WriteConfig struct {
	TrashLife time.Duration `default:"720h" help:"How long the trash keeps an archive deleted from now on, before it is purged; 0 for ever."`
	Flows     string        `placeholder:"FILE" help:"A YAML file of production flows. Without it, an archive needs one review."`
}

// WriteSide is what changes archives.
type WriteSide struct {
	Commands *command.Service
	Stats    *stats.Model
}

func (a *App) openCommands(ctx context.Context) error {
	if a.Config.TrashLife < 0 {
		return errors.New("--trash-life must not be negative")
	}
	flows, err := readFlows(a.Config.Flows)
	if err != nil {
		return err
	}
	if !a.isShadow { // A process has one exporter.
		flush, err := tracing.Export(ctx, a.Log)
		if err != nil {
			return err
		}
		a.onClose(flush)
	}

	a.Commands = command.New(a.Store, command.WithTrashLife(a.Config.TrashLife), command.WithFlows(flows))
	a.addService(api.Tasks(a.Commands))
	a.addService(api.Archives(a.Commands))
	a.addService(api.Imports(a.Commands))
	a.addTaskFor(Scheduler, "timers", a.unless(func(ctx context.Context) error { return a.Commands.RunTimers(ctx, a.Log) }, control.ReadOnly))

	if a.Stats, err = stats.Open(ctx, sqldb.FileURL(a.dataFile("stats.db"))); err != nil {
		return err
	}
	a.onClose(a.Stats.Close)
	a.addService(api.Production(a.Commands, a.Stats))
	if a.has(API) {
		a.addTask("statistics", func(ctx context.Context) error { return a.Stats.Run(ctx, a.Store, a.Log) })
	}
	return nil
}

func readFlows(file string) (flow.Set, error) {
	if file == "" {
		return flow.Set{}, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return flow.Set{}, err
	}
	flows, err := flow.Parse(text)
	if err != nil {
		return flow.Set{}, fmt.Errorf("%s: %w", file, err)
	}
	return flows, nil
}
