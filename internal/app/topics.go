package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/events/feed"
)

// TopicsConfig says where the topics are published.
type TopicsConfig struct {
	NATSListen string `name:"nats-listen" default:"127.0.0.1:4222" help:"The address of the embedded broker."`
}

// Topics is what other teams subscribe to.
type Topics struct{}

func (a *App) openTopics(context.Context) error {
	events := feed.New(a.Store)
	a.addTask("feed", func(ctx context.Context) error { return events.Run(ctx, a.Log) })
	a.addService(api.Events(events))
	return nil
}
