package app

import "context"

type Sharding struct{}

func (a *App) openSharding(context.Context) error { return nil }
