package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
)

// WriteConfig shapes how archives are produced.
type WriteConfig struct{}

// WriteSide is what changes archives.
type WriteSide struct {
	Commands *command.Service
}

func (a *App) openCommands(context.Context) error {
	a.Commands = command.New(a.Store)
	a.addService(api.Archives(a.Commands))
	a.addService(api.Imports(a.Commands))
	a.addTask("timers", func(ctx context.Context) error { return a.Commands.RunTimers(ctx, a.Log) })
	return nil
}
