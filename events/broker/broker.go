// Package broker holds the topics in NATS JetStream, embedded or outside: their
// streams, who may read them, and their groups.
//
// The logs stay the truth. Whatever the broker loses is published again, and
// nothing else waits for it: while it is down, calls here fail with ErrDown.
// The streams name the store that they belong to, and any other's calls fail with ErrForeign.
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
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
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
	Identify Identify

	Names      topicv1.Namespace
	Partitions int
	Retention  time.Duration
	// MaxTotals, unless zero, is about how many archives' totals to keep of those that every group has read.
	MaxTotals uint64
	Store     Store
	// Host is set for a shadow store on an outside broker, to the real store's Broker.
	// Whichever store owns the real streams owns the shadow ones too.
	Host *Broker
	Log  *slog.Logger
}

// Broker is this instance's client of the broker, and runs it too if it is embedded.
type Broker struct {
	Config
	conn  atomic.Pointer[connection]
	ready chan struct{}
	tried chan struct{} // closed once the first try to reach the broker has ended

	markReady, markTried func()
	failure              atomic.Pointer[error]     // why it is not running, or is about to be restarted
	confirmed            atomic.Pointer[time.Time] // when the streams were last seen to be the store's
	port                 int                       // that an embedded broker last listened on
	refusals             rate.Sometimes            // logs refused batches
	erasing              *semaphore.Weighted       // see TurnToErase
}

// connection is the one to the broker, which reconnects by itself.
type connection struct {
	jetstream.JetStream
	address string // of an embedded broker

	preparing chan struct{} // a lock
	prepared  atomic.Uint64 // the session for which the streams were last checked
	refused   time.Time     // when they were last found to be another store's; under the lock
}

func (c *connection) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case c.preparing <- struct{}{}:
		return func() { <-c.preparing }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// session rises with each reconnection. The broker may have lost data between two sessions.
func (c *connection) session() uint64 { return c.Conn().Stats().Reconnects + 1 }

// room returns the largest payload that the broker takes.
func (c *connection) room() int { return int(c.Conn().MaxPayload()) - headerRoom }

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
	b := &Broker{
		Config: config, ready: make(chan struct{}), tried: make(chan struct{}),
		refusals: rate.Sometimes{Interval: time.Minute}, erasing: semaphore.NewWeighted(1),
	}
	b.markReady, b.markTried = sync.OnceFunc(func() { close(b.ready) }), sync.OnceFunc(func() { close(b.tried) })
	return b, config.Names.Validate()
}

// Run starts or dials the broker, however long that takes, and holds it until ctx ends.
func (b *Broker) Run(ctx context.Context) error {
	open := b.embed
	if b.URL != "" {
		open = b.dial
	}
	for ctx.Err() == nil {
		if err := open(ctx); err != nil && ctx.Err() == nil {
			b.fail(err)
			_ = retry.Sleep(ctx, retryPause)
		}
	}
	return nil
}

// fail records why the broker is not available, and logs the start of an outage.
func (b *Broker) fail(cause error) {
	var failure error = ErrDown.Because(cause)
	if isDiskFull(cause) {
		failure = ErrDiskFull.Because(cause)
	}
	if b.failure.Swap(&failure) == nil {
		b.Log.Error("topics wait in the logs; will keep trying", "error", failure)
	}
	b.markTried()
}

// Check says why the store cannot use the broker, or returns nil.
func (b *Broker) Check(ctx context.Context) error {
	select {
	case <-b.tried:
	case <-ctx.Done():
		return ErrDown.Because(ctx.Err())
	}
	if failure := b.failure.Load(); failure != nil {
		return *failure
	}
	_, err := b.stream(ctx, parkingTopic)
	return err
}

func (b *Broker) connected() (*connection, error) {
	if c := b.conn.Load(); c != nil && c.Conn().IsConnected() {
		return c, nil
	}
	return nil, ErrDown
}

// asDown turns any error but ErrForeign into ErrDown.
func asDown(err error) error {
	if errors.Is(err, ErrForeign) {
		return err
	}
	return ErrDown.Because(err)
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
	if err := b.attach(conn, ""); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func connect(servers string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(servers, append(options,
		nats.Name("gaojian"), nats.MaxReconnects(-1), nats.ReconnectWait(retryPause/4), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(callTimeout), nats.NoCallbacksAfterClientClose(),
		// What was buffered in an outage would reach a broker that may have lost what came before.
		nats.ReconnectBufSize(-1),
	)...)
}

// attach makes a connection the one that calls use.
func (b *Broker) attach(conn *nats.Conn, address string) error {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(callTimeout), jetstream.WithPublishAsyncTimeout(callTimeout), jetstream.WithPublishAsyncMaxPending(1<<16))
	if err != nil {
		return err
	}
	b.conn.Store(&connection{JetStream: js, address: address, preparing: make(chan struct{}, 1)})
	b.failure.Store(nil)
	b.markReady()
	b.markTried()
	b.Log.Info("publishing topics", "broker", b.Address())
	return nil
}

// Ready is closed once the broker has first been reached.
func (b *Broker) Ready() <-chan struct{} { return b.ready }

// Address returns the broker's URL without credentials, or "" while it is down.
func (b *Broker) Address() string {
	c, err := b.connected()
	if err != nil {
		return ""
	}
	if c.Conn().TLSRequired() || b.TLS != nil && b.URL == "" {
		return "tls://" + cmp.Or(c.address, c.Conn().ConnectedAddr())
	}
	return "nats://" + cmp.Or(c.address, c.Conn().ConnectedAddr())
}
