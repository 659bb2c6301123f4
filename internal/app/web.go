package app

import "context"

type WebConfig struct{}

type Web struct{}

func (a *App) openWeb(context.Context) error { return nil }
