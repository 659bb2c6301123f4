package subscriber

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

const (
	// window is the most events of one partition that a group has received and not acknowledged.
	window = 128
	// pullBytes is about the most to ask for at once. The broker drops a connection that falls far behind.
	pullBytes = 2 << 20
	// pinGroup is the priority group through which the broker picks one process for a partition.
	pinGroup = "turn"
)

// subscription is what the readers of one topic share.
type subscription struct {
	*Subscriber
	topic      topicv1.Topic
	source     jetstream.Stream // the topic's
	partitions int
	out        chan *message.Message
	owned      atomic.Int64 // partitions at which it is this process's turn
}

// reader delivers the messages of one JetStream consumer.
type reader struct {
	*subscription
	partition            int // or the number of partitions, for the reader of replays
	stream, name, filter string
	consumer             jetstream.Consumer
	seen                 time.Time // when the consumer was last known to exist
	largest              int       // of recent messages, in bytes
}

func (r *reader) replays() bool { return r.partition == r.partitions }

// bind finds the group's consumer, or makes it. If the group is known to have
// existed at some time, then the broker has lost its place, and nothing may be skipped.
func (r *reader) bind(ctx context.Context, existed time.Time) error {
	consumer, err := r.js.Consumer(ctx, r.stream, r.name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		config := jetstream.ConsumerConfig{
			Durable: r.name, FilterSubject: r.filter, AckWait: r.config.Takeover, MaxAckPending: window,
			PriorityPolicy: jetstream.PriorityPolicyPinned, PriorityGroups: []string{pinGroup}, PinnedTTL: r.config.Takeover,
		}
		switch start := r.config.Start; {
		case r.replays():
		case !existed.IsZero():
			r.config.Logger.Error("the broker has lost the group's place, and perhaps its parked events; starting again from the oldest event", "consumer", r.name)
			config.Metadata = map[string]string{topicv1.RestartedKey: time.Now().UTC().Format(time.RFC3339)}
			if r.outlived(existed) {
				config.PauseUntil = &topicv1.Never
			}
		case start.time != nil && r.outlived(*start.time):
			return ErrExpired
		case start == Start{} && r.source.CachedInfo().Config.Metadata[topicv1.TruncatedKey] != "":
			if r.topic.HasHistory() {
				return ErrTruncated
			}
			// The counts topic has no history. It is truncated whenever it passes the limit on totals, so a new group is only warned.
			if r.partition == 0 {
				r.config.Logger.Warn("the broker has only the totals that changed last; read the others from /v1/events")
			}
		default:
			config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = start.policy, start.sequence, start.time
		}
		consumer, err = r.js.CreateConsumer(ctx, r.stream, config)
	}
	if err != nil {
		return err
	}
	r.consumer = consumer
	return r.note(consumer.CachedInfo())
}

// outlived reports whether the broker may have dropped the events of a time.
func (r *reader) outlived(t time.Time) bool {
	kept := topicv1.RetentionOf(r.source.CachedInfo().Config.Metadata)
	return kept > 0 && time.Since(t) > kept
}

// note records that the consumer exists, and fails if the broker has marked it as expired.
func (r *reader) note(info *jetstream.ConsumerInfo) error {
	r.seen = time.Now()
	if topicv1.Expired(info.Config.PauseUntil) {
		return ErrExpired
	}
	return nil
}

// run takes turns at the partition until ctx ends or the group has expired.
func (r *reader) run(ctx context.Context) error {
	for {
		err := r.takeTurn(ctx)
		for failing := false; err != nil && !errors.Is(err, errTurnOver); failing = true {
			if errors.Is(err, ErrExpired) {
				return err
			}
			if errors.Is(err, nats.ErrReconnectBufExceeded) { // The buffer is turned off.
				err = nats.ErrDisconnected
			}
			if !failing && ctx.Err() == nil {
				r.config.Logger.Warn("stopped reading, and will keep trying", "consumer", r.name, "error", err)
			}
			if !pause(ctx, retryPause) {
				return nil
			}
			err = r.bind(ctx, r.seen)
		}
	}
}

// pull keeps one request waiting at the broker until ctx ends. That holds the
// partition for this process, or its place in the queue for it.
func (r *reader) pull(ctx context.Context, every time.Duration, to chan<- jetstream.Msg) error {
	for ctx.Err() == nil {
		request, cancel := context.WithTimeout(ctx, every)
		size := min(max(pullBytes/max(r.largest, 1), 1), window)
		batch, err := r.consumer.Fetch(size, jetstream.FetchPriorityGroup(pinGroup), jetstream.FetchContext(request))
		if err == nil {
			for msg := range batch.Messages() {
				r.largest = max(len(msg.Data()), r.largest-r.largest/16)
				to <- msg
			}
			err = batch.Error()
		}
		cancel()
		if err != nil && !errors.Is(err, jetstream.ErrPinIDMismatch) && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return ctx.Err()
}
