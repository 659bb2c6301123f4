package main

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/server"
)

// action is something that the harness has a child process do, by way of process.do.
type action string

const (
	catchUp     action = "catch-up"     // returns once the read models include everything written before it
	quiet       action = "quiet"        // returns once every follower has read the logs, so that no round pays for what was loaded before it
	drainCounts action = "drain-counts" // returns once the journals are empty and the read models show every total
	awaitBroker action = "await-broker" // returns once the broker has its streams
	awaitRelay  action = "await-relay"  // returns once the relay has read the logs

	// These run the broker and the relay alone, in a server whose projectors are off.
	startBroker action = "start-broker"
	startRelay  action = "start-relay"
	stopRelay   action = "stop-relay"

	// Every program takes these.
	startProfile action = "start-profile"
	stopProfile  action = "stop-profile"
)

// offer lets the harness ask for an action.
func offer(front *api.Server, name action, act func(context.Context) error) {
	front.Handle("POST /bench/"+string(name), http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := act(req.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
}

// inside takes actions in our server's process, with all of its parts in reach.
type inside struct{ *server.Instance }

func (in inside) offerActions() {
	offer(in.Server, catchUp, in.catchUp)
	offer(in.Server, drainCounts, in.drainCounts)
	offer(in.Server, awaitRelay, in.awaitRelay)
	offer(in.Server, quiet, func(ctx context.Context) error {
		return poll(ctx, 100*time.Millisecond, func() (bool, error) {
			return !slices.ContainsFunc(in.Lags.Measure(ctx), func(lag follow.Lag) bool { return lag.Entries > 0 }), nil
		})
	})
	offer(in.Server, awaitBroker, func(ctx context.Context) error {
		return pollDelivery(ctx, func() (bool, error) {
			_, err := in.Broker.Messages(ctx, topicv1.ProductionTopic)
			return err == nil, nil
		})
	})
	offer(in.Server, startBroker, func(ctx context.Context) error {
		go func() { _ = in.Broker.Run(context.WithoutCancel(ctx)) }() // It ends with the process.
		return nil
	})
	var (
		relaying sync.WaitGroup
		stop     context.CancelFunc
	)
	offer(in.Server, startRelay, func(ctx context.Context) error {
		ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
		in.Relay.Metrics = nil
		relaying.Go(func() { _ = in.Relay.Run(ctx) }) // It only ends with ctx.
		return nil
	})
	offer(in.Server, stopRelay, func(context.Context) error {
		stop()
		relaying.Wait()
		return nil
	})
}

func (in inside) models() []projections.Model { return []projections.Model{in.List, in.Public} }

func (in inside) catchUp(ctx context.Context) error {
	for _, shard := range in.Store.Shards() {
		head, err := shard.Head(ctx)
		if err != nil {
			return err
		}
		for _, model := range in.models() {
			if err := poll(ctx, 10*time.Millisecond, func() (bool, error) {
				at, err := projections.CheckpointOf(ctx, model, shard.Number())
				return err == nil && at.Full() && at.Position >= head.Position && projections.Serving(ctx, model) == nil, err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in inside) drainCounts(ctx context.Context) error {
	for _, shard := range in.Store.Shards() {
		if err := poll(ctx, 50*time.Millisecond, func() (bool, error) { return in.countsDrained(ctx, shard) }); err != nil {
			return err
		}
	}
	return nil
}

func (in inside) countsDrained(ctx context.Context, shard *dbproxy.Shard) (bool, error) {
	if backlog, err := counts.Backlog(ctx, shard); err != nil || backlog > 0 {
		return false, err
	}
	for _, model := range in.models() {
		at, err := projections.CheckpointOf(ctx, model, shard.Number())
		if err != nil {
			return false, err
		}
		if changes, _, err := command.Archives(shard).ChangedTotals(ctx, at.Sequence, 1); err != nil || len(changes) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (in inside) awaitRelay(ctx context.Context) error {
	return pollDelivery(ctx, func() (bool, error) {
		for _, shard := range in.Store.Shards() {
			head, err := shard.Head(ctx)
			if at, _ := in.Relay.Follower(topicv1.PublicTopic).Reached(ctx, shard.Number()); err != nil || at == nil || at.Position < head.Position {
				return false, err
			}
		}
		return true, nil
	})
}
