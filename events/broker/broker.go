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
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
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
	parkingSize = 256 << 20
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
	Log        *slog.Logger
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

// stream looks a stream up, having made sure that they all exist.
func (b *Broker) stream(ctx context.Context, name string) (*link, jetstream.Stream, error) {
	l := b.link.Load()
	if l == nil || !l.Conn().IsConnected() {
		return nil, nil, ErrDown
	}
	for again := true; ; again = false {
		if err := b.prepare(ctx, l); err != nil {
			return nil, nil, ErrDown.Because(err)
		}
		stream, err := l.Stream(ctx, name)
		if err == nil {
			return l, stream, nil
		} else if !again || !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, nil, ErrDown.Because(err)
		}
		l.prepared.Store(0)
	}
}

func (b *Broker) prepare(ctx context.Context, l *link) error {
	select {
	case l.preparing <- struct{}{}:
		defer func() { <-l.preparing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	session := l.session()
	if l.prepared.Load() == session {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	for _, config := range b.streams() {
		if config.Replicas = b.Replicas; b.Replicas == 0 && l.Conn().ConnectedClusterName() != "" {
			config.Replicas = 3
		}
		if err := prepareStream(ctx, l, config); err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	l.prepared.Store(session)
	return nil
}

func (b *Broker) streams() []jetstream.StreamConfig {
	n := b.Names
	all := []jetstream.StreamConfig{
		{
			Name: n.ParkingStream(), Subjects: []string{n.String() + ".parked.>", n.String() + ".replay.>"},
			Retention: jetstream.WorkQueuePolicy, MaxBytes: parkingSize, Discard: jetstream.DiscardNew,
		},
		{Name: n.Stream(topicv1.InteractionsTopic), Subjects: []string{n.Subject(topicv1.InteractionsTopic)}, Retention: jetstream.WorkQueuePolicy},
	}
	for _, d := range topicv1.Catalog() {
		config := jetstream.StreamConfig{
			Name: n.Stream(d.Topic), Description: d.Summary, Subjects: []string{n.Subject(d.Topic) + ".>"},
			Metadata: map[string]string{topicv1.PartitionsKey: strconv.Itoa(b.Partitions)},
		}
		if d.Topic == topicv1.CountsTopic {
			config.MaxMsgsPerSubject = 1
		} else {
			config.Metadata[topicv1.RetentionKey] = b.Retention.String() // for Partition.Trim, in place of a MaxAge
		}
		all = append(all, config)
	}
	return all
}

// prepareStream leaves alone what an operator may have tuned in a stream that exists, but for an expiry.
func prepareStream(ctx context.Context, l *link, config jetstream.StreamConfig) error {
	stream, err := l.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = l.CreateStream(ctx, config)
		return err
	} else if err != nil {
		return err
	}
	partitions := config.Metadata[topicv1.PartitionsKey]
	switch has := stream.CachedInfo().Config; {
	case has.Metadata[topicv1.PartitionsKey] != partitions:
		return errors.New("it belongs to a store with another number of shards; give this one a prefix of its own")
	case has.MaxAge != 0 || has.Metadata[topicv1.RetentionKey] != config.Metadata[topicv1.RetentionKey]:
		has.MaxAge = 0
		maps.Copy(has.Metadata, config.Metadata)
		if _, err := l.UpdateStream(ctx, has); err != nil {
			return err
		}
	}
	return rewindOverrun(ctx, stream)
}

// Messages returns how many events of a topic the broker holds.
func (b *Broker) Messages(ctx context.Context, topic topicv1.Topic) (int64, error) {
	_, stream, err := b.stream(ctx, b.Names.Stream(topic))
	if err != nil {
		return 0, err
	}
	return int64(stream.CachedInfo().State.Msgs), nil
}

// each calls visit with the stream's messages on a subject from a sequence on, until it returns false.
func each(ctx context.Context, stream jetstream.Stream, subject string, from uint64, visit func(*jetstream.RawStreamMsg) (bool, error)) error {
	for {
		msg, err := stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return ErrDown.Because(err)
		}
		if more, err := visit(msg); err != nil {
			return ErrDown.Because(err)
		} else if !more {
			return nil
		}
		from = msg.Sequence + 1
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
}
