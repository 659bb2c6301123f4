package app

import "context"

type Upkeep struct{}

func (a *App) openUpkeep(context.Context) error { return nil }
