// Package subscriber reads Gaojian's topics from the broker. It compiles none of
// the server, and a Subscriber fits a Watermill router.
//
// Processes that name the same group share the events and one durable place in
// the topic. The group has one event of each partition in hand at a time, so an
// archive's events arrive in order, at least once. An event that keeps failing
// is parked, and comes again, late, when somebody replays it.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// Config says who subscribes, and how. Only Group is required.
type Config struct {
	// URL names the broker; nats://127.0.0.1:4222 by default.
	URL string
	// Token is a subscriber's token, for the embedded broker.
	Token string
	// Renew replaces Token. It is called for each connection, as when a token has expired.
	Renew func() string
	// Options hold an outside broker's credentials, or TLS settings.
	Options []nats.Option
	Prefix  topicv1.Namespace

	// Group is the token's subject, alone or followed by +SUFFIX.
	Group topicv1.Group
	// Start is where a new group begins. One that exists goes on where it was.
	Start Start
	// Types, unless empty, are the only ones handled, besides topicv1.TypeResync.
	Types []topicv1.Type

	// Attempts at an event are made before it is parked; 10 by default.
	Attempts int
	// Backoff is the wait after a first failure, 200 ms by default. It doubles, up to 30 s.
	Backoff time.Duration
	// Takeover is how long a dead process's event waits for another; 10 s by default.
	// It is fixed when the group is made, and does not limit a live handler.
	Takeover time.Duration
	Logger   *slog.Logger
}

// Start is a point in a topic. The zero value is the oldest event that the broker has.
type Start struct {
	policy jetstream.DeliverPolicy
	time   *time.Time
}

// FromNow starts with the events published after the group is made.
func FromNow() Start { return Start{policy: jetstream.DeliverNewPolicy} }

// From starts with the events that the broker stored at a time or later.
func From(t time.Time) Start { return Start{policy: jetstream.DeliverByStartTimePolicy, time: &t} }

// ErrExpired means that the broker no longer has the events at which a group stands or would start.
var ErrExpired = errors.New("the broker has dropped events that the group has not read; reset the group, and take a snapshot")

const (
	// patience is how long Subscribe waits for a broker that is still starting.
	patience   = 15 * time.Second
	retryPause = 500 * time.Millisecond
	maxBackoff = 30 * time.Second
)

// Subscriber is one process's part in a group.
type Subscriber struct {
	config  Config
	js      jetstream.JetStream
	closed  chan struct{}
	closing sync.Once
	readers sync.WaitGroup
}

var _ message.Subscriber = (*Subscriber)(nil)

// New connects to the broker. It reconnects by itself after that.
func New(config Config) (*Subscriber, error) {
	if err := errors.Join(config.Group.Validate(), config.Prefix.Validate()); err != nil {
		return nil, err
	}
	config.Attempts, config.Backoff = cmp.Or(config.Attempts, 10), cmp.Or(config.Backoff, 200*time.Millisecond)
	config.Takeover, config.Logger = cmp.Or(config.Takeover, 10*time.Second), cmp.Or(config.Logger, slog.Default()).With("group", config.Group)

	options := []nats.Option{nats.Name(string(config.Group)), nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.IgnoreAuthErrorAbort()}
	if config.Renew != nil {
		options = append(options, nats.UserInfoHandler(func() (string, string) { return string(config.Group), config.Renew() }))
	} else if config.Token != "" {
		options = append(options, nats.UserInfo(string(config.Group), config.Token))
	}
	options = append(options, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		config.Logger.Warn("the broker reports an error", "error", err)
	}))
	conn, err := nats.Connect(cmp.Or(config.URL, nats.DefaultURL), append(options, config.Options...)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("%w: is the token a subscriber's, with the group %s named after its subject?", err, config.Group)
	} else if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Subscriber{config: config, js: js, closed: make(chan struct{})}, nil
}

// Subscribe makes the group if it is new, and delivers the topic's events until
// ctx ends or Close. Each must get an Ack or a Nack.
func (s *Subscriber) Subscribe(ctx context.Context, name string) (<-chan *message.Message, error) {
	topic := topicv1.Topic(name)
	if _, known := topic.Describe(); !known {
		return nil, fmt.Errorf("there is no topic %q", name)
	}
	out := make(chan *message.Message)
	readers, err := s.join(ctx, topic, out)
	for began := time.Now(); err != nil; readers, err = s.join(ctx, topic, out) {
		// The broker does not answer a request that it forbids.
		if refusal := s.js.Conn().LastError(); errors.Is(refusal, nats.ErrPermissionViolation) {
			return nil, fmt.Errorf("the group %s may not read %s: %w", s.config.Group, topic, refusal)
		}
		if errors.Is(err, ErrExpired) || time.Since(began) > patience || !pause(ctx, retryPause/5) {
			return nil, fmt.Errorf("subscribe to %s: %w", topic, err)
		}
	}

	ctx, stop := context.WithCancel(ctx)
	s.readers.Go(func() {
		var all sync.WaitGroup
		for _, r := range readers {
			all.Go(func() { r.run(ctx) })
		}
		select {
		case <-s.closed:
		case <-ctx.Done():
		}
		stop()
		all.Wait()
		close(out)
	})
	return out, nil
}

// join returns a reader for each partition, and one for replayed events.
func (s *Subscriber) join(ctx context.Context, topic topicv1.Topic, out chan<- *message.Message) (readers []*reader, err error) {
	n, group, start := s.config.Prefix, s.config.Group, s.config.Start
	stream, err := s.js.Stream(ctx, n.Stream(topic))
	if err != nil {
		return nil, err
	}
	partitions, err := strconv.Atoi(stream.CachedInfo().Config.Metadata[topicv1.PartitionsKey])
	if err != nil {
		return nil, fmt.Errorf("the stream is not Gaojian's: %w", err)
	}
	for partition := range partitions + 1 {
		r := &reader{
			Subscriber: s, topic: topic, source: stream, out: out,
			stream: n.Stream(topic), name: group.Consumer(partition), filter: n.Partition(topic, partition, "*"),
		}
		if partition == partitions {
			r.stream, r.name, r.filter, start = n.ParkingStream(), group.ReplayConsumer(topic), n.Replayed(topic, group, "*"), Start{}
		}
		if err := r.bind(ctx, start); err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, nil
}

// Run handles a topic's events, without a router, until ctx ends or Close.
// The handler is called for several partitions at once.
func (s *Subscriber) Run(ctx context.Context, topic topicv1.Topic, handle message.NoPublishHandlerFunc) error {
	messages, err := s.Subscribe(ctx, string(topic))
	if err != nil {
		return err
	}
	var handlers sync.WaitGroup
	for m := range messages {
		handlers.Go(func() {
			defer m.Nack() // It does nothing after an Ack.
			defer func() {
				if p := recover(); p != nil {
					_ = blame(m, fmt.Errorf("panic: %v", p))
				}
			}()
			if blame(m, handle(m)) == nil {
				m.Ack()
			}
		})
	}
	handlers.Wait()
	return nil
}

// Close stops reading, and gives unfinished events back to the group.
func (s *Subscriber) Close() error {
	s.closing.Do(func() {
		close(s.closed)
		s.readers.Wait()
		_ = s.js.Conn().FlushTimeout(time.Second) // A lost acknowledgement only repeats its event.
		s.js.Conn().Close()
	})
	return nil
}

// pause waits, and reports whether ctx lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
