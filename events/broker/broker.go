// Package broker holds the topics in NATS JetStream, embedded or outside: their
// streams, who may read them, and their groups.
//
// The logs stay the truth. Whatever the broker loses is published again, and
// nothing else waits for it: while it is down, calls here fail with ErrDown.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// MaxPayload holds the largest legal archive, however it is escaped.
	MaxPayload = 8 << 20

	callTimeout = 5 * time.Second
	retryPause  = time.Second
)

// ErrDown is the fault for a broker that does not answer.
var ErrDown = fault.New(fault.Unavailable, "BROKER_DOWN", "the broker is not available; /v1/events works without it")

// Config says which broker to use, and how.
type Config struct {
	// URL names an outside broker's servers, apart by commas. Empty means an embedded one.
	URL         string
	Credentials string // a file, for an outside broker
	Replicas    int    // zero means three in a cluster

	// For an embedded broker.
	Listen   string // empty for no port
	Dir      string
	TLS      *tls.Config
	Verifier *auth.Verifier

	Names      topicv1.Namespace
	Partitions int
	Retention  time.Duration
	// MaxTotals, unless zero, is about how many archives' totals to keep of those that every group has read.
	MaxTotals uint64
	// Known returns the groups that have read a topic before, on any broker.
	Known func(context.Context, topicv1.Topic) ([]topicv1.Group, error)
	Log   *slog.Logger
}

// Broker is this instance's hold on the broker.
type Broker struct {
	Config
	link  atomic.Pointer[link]
	ready chan struct{}
}

// link is a connection, which reconnects by itself.
type link struct {
	jetstream.JetStream
	address string // of an embedded broker

	preparing chan struct{} // a lock
	prepared  atomic.Uint64 // the session for which the streams were last checked
}

// session numbers the connection's lives. The broker may have lost data between two.
func (l *link) session() uint64 { return l.Conn().Stats().Reconnects + 1 }

func (l *link) room() int { return int(l.Conn().MaxPayload()) - headerRoom }

// New checks the settings. Nothing is started or dialled before Run.
func New(config Config) (*Broker, error) {
	if config.Retention < time.Second {
		return nil, errors.New("the broker's retention must be at least a second")
	}
	if config.URL == "" {
		if _, err := net.ResolveTCPAddr("tcp", config.Listen); err != nil {
			return nil, fmt.Errorf("the embedded broker's address: %w", err)
		}
	}
	for server := range strings.SplitSeq(config.URL, ",") {
		// The parser's error would quote the password.
		if u, err := url.Parse(strings.TrimSpace(server)); config.URL != "" && (err != nil || u.Host == "" || !slices.Contains([]string{"nats", "tls"}, u.Scheme)) {
			return nil, errors.New("the broker's URL must be nats://host:port or tls://host:port, or several apart by commas")
		}
	}
	return &Broker{Config: config, ready: make(chan struct{})}, config.Names.Validate()
}

// Run starts or dials the broker, however long that takes, and holds it until ctx ends.
func (b *Broker) Run(ctx context.Context) error {
	open := b.embed
	if b.URL != "" {
		open = b.dial
	}
	for failures := 0; ctx.Err() == nil; failures++ {
		if err := open(ctx); err != nil && ctx.Err() == nil {
			if failures == 0 {
				b.Log.Error("the broker is not available, so topics wait in the logs; will keep trying", "error", err)
			}
			pause(ctx)
		}
	}
	return nil
}

func (b *Broker) dial(ctx context.Context) error {
	var options []nats.Option
	if b.Credentials != "" {
		options = append(options, nats.UserCredentials(b.Credentials))
	}
	conn, err := connect(b.URL, options...)
	if err != nil {
		return err
	}
	defer conn.Close()
	if conn.MaxPayload() < MaxPayload {
		b.Log.Warn("raise the broker's max_payload to 8MB: until then, events that exceed it carry a dataref in place of their data", "max_payload", conn.MaxPayload())
	}
	return b.hold(ctx, conn, "")
}

func connect(servers string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(servers, append(options,
		nats.Name("gaojian"), nats.MaxReconnects(-1), nats.ReconnectWait(retryPause/4), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(callTimeout), nats.NoCallbacksAfterClientClose(),
		// What was buffered in an outage would reach a broker that may have lost what came before.
		nats.ReconnectBufSize(-1),
	)...)
}

func (b *Broker) hold(ctx context.Context, conn *nats.Conn, address string) error {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(callTimeout), jetstream.WithPublishAsyncTimeout(callTimeout), jetstream.WithPublishAsyncMaxPending(1<<16))
	if err != nil {
		return err
	}
	b.link.Store(&link{JetStream: js, address: address, preparing: make(chan struct{}, 1)})
	close(b.ready)
	b.Log.Info("publishing topics", "broker", b.Address())
	<-ctx.Done()
	return nil
}

// Ready is closed once the broker has first been reached.
func (b *Broker) Ready() <-chan struct{} { return b.ready }

// Address returns the broker's URL without credentials, or "" while it is down.
func (b *Broker) Address() string {
	l := b.link.Load()
	if l == nil || !l.Conn().IsConnected() {
		return ""
	}
	if l.Conn().TLSRequired() || b.TLS != nil && b.URL == "" {
		return "tls://" + cmp.Or(l.address, l.Conn().ConnectedAddr())
	}
	return "nats://" + cmp.Or(l.address, l.Conn().ConnectedAddr())
}

func pause(ctx context.Context) {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
}
