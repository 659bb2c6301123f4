package server

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/relay"
	"github.com/gaojian/gaojian/events/topicv1"
)

// TopicsConfig says where the topics are published.
type TopicsConfig struct {
	NATSListen     string            `name:"nats-listen" default:"127.0.0.1:4222" help:"The address of the embedded broker."`
	BrokerURL      string            `name:"broker" placeholder:"URL" help:"An outside NATS cluster in its place, such as nats://user:password@host:4222. Several servers go apart by commas."`
	BrokerCreds    string            `placeholder:"FILE" type:"existingfile" help:"A NATS credentials file for it."`
	BrokerReplicas int               `help:"The copies of each new stream there; 3 in a cluster by default."`
	TopicRetention time.Duration     `default:"168h" help:"How long the broker keeps events. The logs keep them all."`
	TopicPrefix    topicv1.Namespace `default:"gaojian" help:"Begins each subject and stream name, so that deployments can share a broker."`

	// hostBroker is the real store's. The shadow store finds it in its copy of these settings.
	hostBroker *broker.Broker
}

// Each archive's totals take a subject, and so some of this process's memory.
const embeddedTotals = 100_000

// Topics is what other teams subscribe to.
type Topics struct {
	Broker *broker.Broker
	Relay  *relay.Relay
}

func (a *Instance) openTopics(context.Context) (err error) {
	pages := feed.New(a.Store)
	a.addTask("feed", func(ctx context.Context) error { return pages.Run(ctx, a.Log) })
	a.addService(api.Events(pages, a.Verifier))

	c := a.Config.TopicsConfig
	a.Relay = &relay.Relay{Store: a.Store, Log: a.Log, Metrics: a.Metrics}
	config := broker.Config{
		URL: c.BrokerURL, Credentials: c.BrokerCreds, Replicas: c.BrokerReplicas,
		Listen: c.NATSListen, Dir: a.dataFile("broker"), TLS: a.tls, Identify: api.BrokerCallers(a.Verifier),
		Names: c.TopicPrefix, Partitions: len(a.Store.Shards()), Retention: c.TopicRetention, Store: relay.StoreFacts(a.Store), Log: a.Log,
	}
	if c.BrokerURL == "" { // It is this instance's alone, so it needs every shard and no lease.
		config.MaxTotals = embeddedTotals
	} else {
		a.Relay.Leases, config.Host = a.Leases, c.hostBroker
	}
	if a.Broker, err = broker.New(config); err != nil {
		return err
	}
	a.Relay.Broker, a.Config.hostBroker = a.Broker, a.Broker
	a.Alarms.Add("topics", a.Relay.Failures.Probe)
	a.Alarms.Add("merge", a.Counts.Failures.Probe)
	a.addService(api.Topics(a.Relay))
	if c.BrokerURL != "" || a.has(API, Relay) {
		a.addTask("broker", a.Broker.Run)
		a.checks = append(a.checks, api.Check{Name: "broker", Probe: a.Broker.Check, Weak: true})
		a.Alarms.Add("broker", a.Broker.Check)
		a.Alarms.Add("interactions", func(ctx context.Context) error {
			return a.Broker.CheckIntake(ctx, a.Switches.On(control.CountsOff) || a.Switches.On(control.ReadOnly))
		})
	}
	if a.has(Relay) || c.BrokerURL == "" && a.has(API) {
		a.addTask("relay", a.Relay.Run)
		intake := func(ctx context.Context) error { return relay.Interactions(ctx, a.Broker, a.Counts) }
		a.addTask("interactions topic", a.unless(intake, control.CountsOff, control.ReadOnly))
	}
	a.Lags.Add(a.Relay.Follower(topicv1.PublicTopic))
	a.Lags.Add(a.Relay.Follower(topicv1.ProductionTopic))
	return nil
}
