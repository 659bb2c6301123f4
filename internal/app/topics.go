package app

import "context"

type TopicsConfig struct{}

type Topics struct{}

func (a *App) openTopics(context.Context) error { return nil }
