package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/migrations/inspect"
)

// Upkeep is the DBA's backups and queries, which keep no state.
type Upkeep struct{}

func (a *App) openUpkeep(context.Context) error {
	a.addService(api.Backups(a.Store, a.Config.DataDir))
	a.addService(api.Inspection(inspect.Inspector{Store: a.Store}))
	return nil
}
