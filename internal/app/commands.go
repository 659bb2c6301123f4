package app

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
)

// WriteConfig shapes how archives are produced.
type WriteConfig struct {
	TrashLife time.Duration `default:"720h" help:"How long the trash keeps an archive deleted from now on, before it is purged; 0 for ever."`
}

// WriteSide is what changes archives.
type WriteSide struct {
	Commands *command.Service
}

func (a *App) openCommands(context.Context) error {
	if a.Config.TrashLife < 0 {
		return errors.New("--trash-life must not be negative")
	}
	a.Commands = command.New(a.Store, command.WithTrashLife(a.Config.TrashLife))
	a.addService(api.Archives(a.Commands))
	a.addService(api.Imports(a.Commands))
	a.addTask("timers", func(ctx context.Context) error { return a.Commands.RunTimers(ctx, a.Log) })
	return nil
}
