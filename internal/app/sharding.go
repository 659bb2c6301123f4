package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/migrations"
)

// Sharding is what moves shards.
type Sharding struct {
	Mover *migrations.Mover
}

func (a *App) openSharding(context.Context) error {
	a.Mover = migrations.NewMover(a.Store, a.Leases, a.Jobs, a.Log)
	a.addService(api.Shards(a.Mover, a.Store.Control().URL()))
	a.addTask("attendance", a.Mover.Attend)
	return nil
}
