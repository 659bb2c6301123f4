package app

import "context"

type CountingConfig struct{}

type Counting struct{}

func (a *App) openCounting(context.Context) error { return nil }
