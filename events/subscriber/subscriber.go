// Package subscriber reads Gaojian's topics from the broker. It compiles none of
// the server, and a Subscriber fits a Watermill router.
//
// Processes that name the same group share the events and one durable place in
// the topic. They share its partitions out among them, and handle many archives
// at once, but each archive's events one by one, in order and at least once. An
// event that keeps failing is parked. It comes again when somebody replays it,
// unless a later event of its archive has superseded it.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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
	// APIPrefix is what an account of an outside broker imports JetStream's API under, in place of $JS.API.
	APIPrefix string
	Prefix    topicv1.Namespace

	// Group is the token's subject, alone or followed by +SUFFIX.
	Group topicv1.Group
	// Start is where a new group begins. One that exists goes on where it was.
	Start Start
	// Types, unless empty, are the only ones handled, besides topicv1.TypeResync.
	Types []topicv1.Type

	// Concurrency is the most events that this process handles at once; 32 by default.
	Concurrency int
	// Attempts at an event are made before it is parked; 10 by default.
	Attempts int
	// Backoff is the wait after a first failure, 200 ms by default. It doubles, up to 30 s.
	Backoff time.Duration
	// Takeover is how long a dead process's partitions wait for another; 10 s by default.
	// It is fixed when the group is made, and does not limit a live handler.
	Takeover time.Duration
	Logger   *slog.Logger
}

// Start is a point in a topic. The zero value is its beginning, which
// gives ErrTruncated once the broker no longer has that. The counts topic has no history, and never does.
type Start struct {
	policy   jetstream.DeliverPolicy
	sequence uint64
	time     *time.Time
}

// FromOldest starts with the oldest event that the broker has, whatever came before it.
func FromOldest() Start { return Start{policy: jetstream.DeliverByStartSequencePolicy, sequence: 1} }

// FromNow starts with the events published after the group is made.
func FromNow() Start { return Start{policy: jetstream.DeliverNewPolicy} }

// From starts with the events that the broker stored at a time or later.
func From(t time.Time) Start { return Start{policy: jetstream.DeliverByStartTimePolicy, time: &t} }

// ErrExpired means that the broker no longer has the events at which a group stands or would start.
var ErrExpired = errors.New("the broker has dropped events that the group has not read; reset the group, and take a snapshot")

// ErrTruncated refuses a new group that would lack the first events of its topic. It is a kind of ErrExpired.
var ErrTruncated error = truncatedError{}

type truncatedError struct{}

func (truncatedError) Error() string {
	return "the broker no longer has the topic's first events; give the new group a Start, such as FromNow or FromOldest, and then take a snapshot"
}

func (truncatedError) Unwrap() error { return ErrExpired }

const (
	// patience is how long Subscribe waits for a broker that is still starting.
	patience   = 15 * time.Second
	retryPause = 500 * time.Millisecond
	maxBackoff = 30 * time.Second
)

// Subscriber is one process's part in a group.
type Subscriber struct {
	config   Config
	js       jetstream.JetStream
	handlers chan struct{} // a semaphore
	expired  atomic.Bool
	closed   chan struct{}
	closing  sync.Once
	readers  sync.WaitGroup
}

var _ message.Subscriber = (*Subscriber)(nil)

// New connects to the broker. It reconnects by itself after that.
func New(config Config) (*Subscriber, error) {
	if err := errors.Join(config.Group.Validate(), config.Prefix.Validate()); err != nil {
		return nil, err
	}
	if config.Concurrency < 0 || config.Attempts < 0 || config.Backoff < 0 || config.Takeover != 0 && config.Takeover < time.Second {
		return nil, errors.New("the Concurrency, Attempts and Backoff must not be negative, and a Takeover must be at least a second")
	}
	config.Attempts, config.Backoff = cmp.Or(config.Attempts, 10), cmp.Or(config.Backoff, 200*time.Millisecond)
	config.Takeover, config.Logger = cmp.Or(config.Takeover, 10*time.Second), cmp.Or(config.Logger, slog.Default()).With("group", config.Group)

	options := []nats.Option{nats.Name(string(config.Group)), nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.IgnoreAuthErrorAbort()}
	// An acknowledgement kept through an outage could reach a broker that has given its sequence to another event.
	options = append(options, nats.ReconnectBufSize(-1))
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
	config.APIPrefix = strings.TrimSuffix(cmp.Or(config.APIPrefix, jetstream.DefaultAPIPrefix), ".")
	js, err := jetstream.NewWithAPIPrefix(conn, config.APIPrefix)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Subscriber{config: config, js: js, handlers: make(chan struct{}, cmp.Or(config.Concurrency, 32)), closed: make(chan struct{})}, nil
}

// Subscribe makes the group if it is new, and delivers the topic's events until
// ctx ends, Close, or the group expires (see Err). Each must get an Ack or a Nack.
// A Nack counts as an ErrOutage, unless Dispatch or Middleware has seen the handler's error.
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
			all.Go(func() {
				if err := r.run(ctx); err != nil {
					s.config.Logger.Error("stopped reading", "topic", topic, "error", err)
					s.expired.Store(true)
					stop()
				}
			})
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

// Err returns ErrExpired if that has ended a subscription. A router only sees its channel close.
func (s *Subscriber) Err() error {
	if s.expired.Load() {
		return ErrExpired
	}
	return nil
}

// join returns a reader for each partition, and one for replayed events.
func (s *Subscriber) join(ctx context.Context, topic topicv1.Topic, out chan *message.Message) (readers []*reader, err error) {
	n, group := s.config.Prefix, s.config.Group
	stream, err := s.js.Stream(ctx, n.Stream(topic))
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	partitions, err := strconv.Atoi(info.Config.Metadata[topicv1.PartitionsKey])
	if err != nil {
		return nil, fmt.Errorf("the stream is not Gaojian's: %w", err)
	}
	// The consumer of replays is made last, so only a group that was whole has one.
	var existed time.Time
	if _, err := s.js.Consumer(ctx, n.ParkingStream(), group.ReplayConsumer(topic)); err == nil {
		existed = time.Now()
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, err
	} else if strings.Contains(info.Config.Metadata[topicv1.EarlierGroupsKey], group.Fingerprint()) {
		existed = info.Created
	}

	shared, expired := &subscription{Subscriber: s, topic: topic, source: stream, partitions: partitions, out: out}, error(nil)
	for partition := range partitions + 1 {
		r := &reader{subscription: shared, partition: partition, stream: n.Stream(topic), name: group.Consumer(partition), filter: n.Partition(topic, partition, "*")}
		if r.replays() {
			r.stream, r.name, r.filter = n.ParkingStream(), group.ReplayConsumer(topic), n.Replayed(topic, group, "*")
		}
		// An expired group is made whole too, so that a reset moves all of it.
		if err := r.bind(ctx, existed); errors.Is(err, ErrExpired) && r.consumer != nil {
			expired = err
		} else if err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, expired
}

// Run handles a topic's events, without a router, until ctx ends, Close, or the
// group expires. The handler is called for several archives at once.
func (s *Subscriber) Run(ctx context.Context, topic topicv1.Topic, handle message.NoPublishHandlerFunc) error {
	messages, err := s.Subscribe(ctx, string(topic))
	if err != nil {
		return err
	}
	var handlers sync.WaitGroup
	for range cap(s.handlers) {
		handlers.Go(func() {
			for m := range messages {
				handleOne(m, handle)
			}
		})
	}
	handlers.Wait()
	return s.Err()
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

// pause waits, and reports whether ctx lasted. It stands in for internal/retry,
// whose library would become a dependency of every program that subscribes.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
