package subscriber

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

const (
	pullExpiry = 10 * time.Second
	heartbeat  = 2 * time.Second
	// lastWord is how long a handler has to finish once its subscriber stops.
	lastWord = time.Second
)

// reader delivers the messages of one JetStream consumer.
type reader struct {
	*Subscriber
	topic                topicv1.Topic
	source               jetstream.Stream // the topic's
	stream, name, filter string
	out                  chan<- *message.Message
	consumer             jetstream.Consumer
}

// bind finds the group's consumer, or makes it.
func (r *reader) bind(ctx context.Context, start Start) (err error) {
	kept := r.source.CachedInfo().Config.MaxAge
	old := func(t time.Time) bool {
		return kept > 0 && r.stream == r.config.Prefix.Stream(r.topic) && time.Since(t) > kept
	}

	if r.consumer, err = r.js.Consumer(ctx, r.stream, r.name); err == nil {
		// A group that is being read moves past other partitions' messages too.
		at := r.consumer.CachedInfo()
		if old(at.Created) && (at.Delivered.Last == nil || old(*at.Delivered.Last)) && at.Delivered.Stream+1 < r.source.CachedInfo().State.FirstSeq {
			return ErrExpired
		}
	}
	if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	if start.time != nil && old(*start.time) {
		return ErrExpired
	}
	r.consumer, err = r.js.CreateConsumer(ctx, r.stream, jetstream.ConsumerConfig{
		Durable: r.name, FilterSubject: r.filter, DeliverPolicy: start.policy, OptStartTime: start.time, AckWait: r.config.Takeover,
		// With more in flight, a redelivery or another process could overtake.
		MaxAckPending: 1,
	})
	return err
}

func (r *reader) run(ctx context.Context) {
	for failing := false; ; {
		err := r.read(ctx)
		for err != nil {
			if !failing && ctx.Err() == nil {
				r.config.Logger.Warn("stopped reading, and will keep trying", "consumer", r.name, "error", err)
			}
			if failing = true; !pause(ctx, retryPause) {
				return
			}
			// A consumer that is gone was lost with its place, so nothing may be skipped.
			err = r.bind(ctx, Start{})
		}
		failing = false
	}
}

// read delivers messages until it fails.
func (r *reader) read(ctx context.Context) error {
	messages, err := r.consumer.Messages(jetstream.PullExpiry(pullExpiry), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer func() {
		// One that was already on its way goes back at once.
		messages.Drain()
		for {
			msg, err := messages.Next(jetstream.NextMaxWait(lastWord))
			if err != nil {
				messages.Stop()
				return
			}
			_ = msg.Nak() // Failing that, it is taken over.
		}
	}()
	alive := time.NewTicker(r.consumer.CachedInfo().Config.AckWait / 3)
	defer alive.Stop()
	for ctx.Err() == nil {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		if err := r.deliver(ctx, msg, alive.C); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// verdictKey finds, in a message's context, where its handler's error goes. A Nack carries none.
type verdictKey struct{}

func blame(m *message.Message, err error) error {
	if verdict, ours := m.Context().Value(verdictKey{}).(*atomic.Pointer[error]); ours && err != nil {
		verdict.Store(&err)
	}
	return err
}

func (r *reader) deliver(ctx context.Context, msg jetstream.Msg, alive <-chan time.Time) error {
	kind := topicv1.Type(msg.Headers().Get(topicv1.TypeHeader))
	if len(r.config.Types) > 0 && kind != topicv1.TypeResync && !slices.Contains(r.config.Types, kind) {
		return msg.Ack()
	}
	verdict := new(atomic.Pointer[error])
	m := message.NewMessageWithContext(context.WithValue(ctx, verdictKey{}, verdict), msg.Headers().Get(topicv1.IDHeader), msg.Data())
	for name, values := range topicv1.EventHeaders(msg.Headers()) {
		m.Metadata[name] = values[0]
	}

	var giveUp <-chan time.Time
	for out, stopping := r.out, ctx.Done(); ; {
		select {
		case out <- m:
			out = nil
		case <-alive:
			_ = msg.InProgress() // Failing that, the event is repeated.
		case <-m.Acked():
			return msg.Ack()
		case <-m.Nacked():
			if ctx.Err() != nil {
				return msg.Nak()
			}
			why := errors.New("the handler refused it")
			if given := verdict.Load(); given != nil {
				why = *given
			}
			return r.retry(ctx, msg, why)
		case <-stopping:
			if out != nil {
				return msg.Nak()
			}
			stopping, giveUp = nil, time.After(lastWord)
		case <-giveUp:
			return msg.Nak()
		}
	}
}

// retry has a failed event come again later, or parks it. Its partition waits meanwhile.
func (r *reader) retry(ctx context.Context, msg jetstream.Msg, why error) error {
	at, err := msg.Metadata()
	if err != nil {
		return err
	}
	log := r.config.Logger.With("event", msg.Headers().Get(topicv1.IDHeader), "attempt", at.NumDelivered, "error", why)
	if errors.Is(why, ErrPermanent) || at.NumDelivered >= uint64(r.config.Attempts) && !errors.Is(why, ErrOutage) {
		if err = r.park(ctx, msg, at, why); err == nil {
			log.Error("parked an event")
			return msg.Ack()
		}
		log = log.With("parking", err)
	}
	log.Warn("an event failed, and will be tried again")
	return msg.NakWithDelay(min(min(r.config.Backoff, maxBackoff)<<min(at.NumDelivered-1, 20), maxBackoff))
}

func (r *reader) park(ctx context.Context, msg jetstream.Msg, at *jetstream.MsgMetadata, why error) error {
	if at.Stream != r.config.Prefix.ParkingStream() && r.topic != topicv1.CountsTopic {
		// An event that a purge erased while it was in hand must not live on as a copy.
		if _, err := r.source.GetMsg(ctx, at.Sequence.Stream); errors.Is(err, jetstream.ErrMsgNotFound) && time.Since(at.Timestamp) < r.source.CachedInfo().Config.MaxAge {
			return nil
		}
	}
	aid := msg.Subject()[strings.LastIndexByte(msg.Subject(), '.')+1:]
	parked := &nats.Msg{Subject: r.config.Prefix.Parked(r.topic, r.config.Group, aid), Data: msg.Data(), Header: topicv1.EventHeaders(msg.Headers())}
	parked.Header.Set(topicv1.ErrorHeader, topicv1.ErrorText(why))
	_, err := r.js.PublishMsg(ctx, parked)
	return err
}
