package broker

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// intakeGroup is the group as which Gaojian reads the interactions topic.
	intakeGroup topicv1.Group = "gaojian"
	// intakeWidth batches are in hand at once, so that they share the shards' commits.
	intakeWidth = 64
)

// Intake hands each message of the interactions topic to take, at least once,
// until ctx ends. One that take calls Invalid or a Conflict is parked. Any other
// failure is an outage, and is tried again for as long as it lasts.
func (b *Broker) Intake(ctx context.Context, take func(context.Context, []byte) error) error {
	select {
	case <-b.ready:
	case <-ctx.Done():
	}
	for failing := false; ctx.Err() == nil; pause(ctx) {
		began := time.Now()
		if err := b.intake(ctx, take); ctx.Err() == nil && (!failing || time.Since(began) > time.Minute) {
			failing = true
			b.Log.Warn("stopped reading interactions from the broker, and will keep trying", "error", err)
		}
	}
	return nil
}

func (b *Broker) intake(ctx context.Context, take func(context.Context, []byte) error) error {
	l, stream, err := b.stream(ctx, b.Names.Stream(topicv1.InteractionsTopic))
	if err != nil {
		return err
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: string(intakeGroup), AckWait: 2 * callTimeout})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(intakeWidth), jetstream.PullHeartbeat(callTimeout))
	if err != nil {
		return err
	}
	defer messages.Stop()
	var takers errgroup.Group
	takers.SetLimit(intakeWidth)
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			_ = takers.Wait() // A message that was not settled comes again.
			return err
		}
		takers.Go(func() error {
			err := take(ctx, msg.Data())
			if err != nil {
				if f := fault.From(err); f.Code == fault.Invalid || f.Code == fault.Conflict {
					err = b.parkBatch(ctx, l, msg, f)
				}
			}
			if err != nil {
				return msg.NakWithDelay(retryPause)
			}
			return msg.Ack()
		})
	}
}

func (b *Broker) parkBatch(ctx context.Context, l *link, msg jetstream.Msg, why *fault.Error) error {
	b.Log.Warn("parking a batch of interactions; see `gaojian groups`", "reason", why.Reason)
	at, err := msg.Metadata()
	if err != nil {
		return err
	}
	parked := &nats.Msg{Subject: b.Names.Parked(topicv1.InteractionsTopic, intakeGroup, "batch"), Header: nats.Header{}}
	parked.Header.Set(topicv1.IDHeader, strconv.FormatUint(at.Sequence.Stream, 10))
	parked.Header.Set(topicv1.ErrorHeader, topicv1.ErrorText(why))
	parked.Data = msg.Data()[:min(len(msg.Data()), l.room())]
	_, err = l.PublishMsg(ctx, parked)
	return err
}
