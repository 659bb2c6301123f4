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

func (in *Instance) openTopics(context.Context) (err error) {
	pages := feed.New(in.Store)
	in.addTask("feed", func(ctx context.Context) error { return pages.Run(ctx, in.Log) })
	in.addService(api.Events(pages, in.Verifier))

	c := in.Config.TopicsConfig
	in.Relay = &relay.Relay{Store: in.Store, Log: in.Log, Metrics: in.Metrics}
	config := broker.Config{
		URL: c.BrokerURL, Credentials: c.BrokerCreds, Replicas: c.BrokerReplicas,
		Listen: c.NATSListen, Dir: in.dataFile("broker"), TLS: in.tls, Identify: api.BrokerCallers(in.Verifier),
		Names: c.TopicPrefix, Partitions: len(in.Store.Shards()), Retention: c.TopicRetention, Store: relay.StoreFacts(in.Store), Log: in.Log,
	}
	if c.BrokerURL == "" { // It is this instance's alone, so it needs every shard and no lease.
		config.MaxTotals = embeddedTotals
	} else {
		in.Relay.Leases, config.Host = in.Leases, c.hostBroker
	}
	if in.Broker, err = broker.New(config); err != nil {
		return err
	}
	in.Relay.Broker, in.Config.hostBroker = in.Broker, in.Broker
	in.Alarms.Add("topics", in.Relay.Failures.Probe)
	in.Alarms.Add("merge", in.Counts.Failures.Probe)
	in.addService(api.Topics(in.Relay))
	if c.BrokerURL != "" || in.has(API, Relay) {
		in.addTask("broker", in.Broker.Run)
		in.checks = append(in.checks, api.Check{Name: "broker", Probe: in.Broker.Check, Weak: true})
		in.Alarms.Add("broker", in.Broker.Check)
		in.Alarms.Add("interactions", func(ctx context.Context) error {
			return in.Broker.CheckIntake(ctx, in.Switches.On(control.CountsOff) || in.Switches.On(control.ReadOnly))
		})
	}
	if in.has(Relay) || c.BrokerURL == "" && in.has(API) {
		in.addTask("relay", in.Relay.Run)
		intake := func(ctx context.Context) error { return relay.Interactions(ctx, in.Broker, in.Counts) }
		in.addTask("interactions topic", in.unless(intake, control.CountsOff, control.ReadOnly))
	}
	in.Lags.Add(in.Relay.Follower(topicv1.PublicTopic))
	in.Lags.Add(in.Relay.Follower(topicv1.ProductionTopic))
	return nil
}
