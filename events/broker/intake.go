package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	// intakeGroup is the group as which Gaojian reads the interactions topic.
	intakeGroup topicv1.Group = "gaojian"
	// intakeWidth batches are in hand at once, so that they share the shards' commits.
	intakeWidth = 64
	// maxBatchBytes is several times the largest legal batch, however it is indented.
	maxBatchBytes = 1 << 20
	// Refused batches are parked on this many subjects, each of which holds parkedByPartition.
	refusedSubjects = 10
	// intakePatience is how long a batch may wait before counting is taken to have stopped.
	intakePatience = 30 * time.Second
)

var errNoRoomToPark = errors.New("there is no room to park refused batches of interactions, so further ones are dropped; " +
	"mend their sender, which `gaojian groups parked gaojian` may show, and run `gaojian groups discard gaojian`")

// backlogBytes bounds the uncounted batches. An outside broker reserves the room, and its operator can raise it.
func (b *Broker) backlogBytes() int64 {
	if b.URL != "" {
		return 256 << 20
	}
	return 1 << 30
}

// Intake hands each message of the interactions topic to take, at least once,
// until ctx ends. One that take calls Invalid or a Conflict is parked, or dropped if there is
// no room for that. Any other failure is an outage, and is tried again for as long as it lasts.
func (b *Broker) Intake(ctx context.Context, take func(context.Context, []byte) error) error {
	select {
	case <-b.ready:
	case <-ctx.Done():
	}
	outage := retry.Outage{
		Log: b.Log, Level: slog.LevelWarn,
		Began: "stopped reading interactions from the broker, and will keep trying", Ended: "reading interactions from the broker again",
	}
	for ctx.Err() == nil {
		outage.Note(ctx, b.intake(ctx, take, func() { outage.Note(ctx, nil) }))
		_ = retry.Sleep(ctx, retryPause)
	}
	return nil
}

// intake reads until it fails. It calls working after each wait for a batch that found nothing wrong.
func (b *Broker) intake(ctx context.Context, take func(context.Context, []byte) error, working func()) error {
	stream, err := b.stream(ctx, topicv1.InteractionsTopic)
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
	var takers errgroup.Group
	takers.SetLimit(intakeWidth)
	defer func() { _ = takers.Wait() }() // A message that was not settled comes again.
	defer messages.Stop()
	for {
		// An idle intake must also notice a take-over, or it would be sent the new owner's batches.
		idle, cancel := context.WithTimeout(ctx, confirmFor/2)
		msg, err := messages.Next(jetstream.NextContext(idle))
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := cmp.Or(ctx.Err(), b.confirm(ctx)); err != nil {
			return err
		}
		working()
		if msg != nil {
			takers.Go(func() error { return b.settleBatch(ctx, msg, take) })
		}
	}
}

func (b *Broker) settleBatch(ctx context.Context, msg jetstream.Msg, take func(context.Context, []byte) error) error {
	err := take(ctx, msg.Data())
	if err != nil {
		if f := fault.From(err); f.Code == fault.Invalid || f.Code == fault.Conflict {
			err = b.parkBatch(ctx, msg, f)
		}
	}
	// A refused batch that stayed would in the end keep the good ones from being delivered.
	if err != nil && !errors.Is(err, errNoRoomToPark) {
		return msg.NakWithDelay(retryPause)
	}
	return msg.Ack()
}

func (b *Broker) parkBatch(ctx context.Context, msg jetstream.Msg, why *fault.Error) error {
	at, err := msg.Metadata()
	if err != nil {
		return err
	}
	c, subject, err := b.roomToPark(ctx)
	if errors.Is(err, errNoRoomToPark) {
		b.refusals.Do(func() { b.Log.Error(err.Error(), "reason", why.Reason) })
	}
	if err != nil {
		return err
	}
	b.refusals.Do(func() { b.Log.Warn("parking batches of interactions; see `gaojian groups`", "reason", why.Reason) })
	batch := &nats.Msg{Subject: subject, Header: nats.Header{}, Data: msg.Data()[:min(len(msg.Data()), c.room())]}
	batch.Header.Set(topicv1.IDHeader, strconv.FormatUint(at.Sequence.Stream, 10))
	batch.Header.Set(topicv1.ErrorHeader, topicv1.ErrorText(why))
	_, err = c.PublishMsg(ctx, batch)
	return err
}

// roomToPark returns a subject that can take a refused batch. Half of the parking stream is kept for subscribers.
func (b *Broker) roomToPark(ctx context.Context) (*connection, string, error) {
	parking, err := b.stream(ctx, parkingTopic)
	if err != nil {
		return nil, "", err
	}
	info, err := parking.Info(ctx, jetstream.WithSubjectFilter(b.Names.Parked(topicv1.InteractionsTopic, intakeGroup, "*")))
	if err != nil {
		return nil, "", ErrDown.Because(err)
	}
	if info.State.Bytes >= parkingBytes/2 {
		return nil, "", errNoRoomToPark
	}
	for i := range refusedSubjects {
		subject := b.Names.Parked(topicv1.InteractionsTopic, intakeGroup, strconv.Itoa(i))
		if info.State.Subjects[subject] < parkedByPartition {
			return parking.conn, subject, nil
		}
	}
	return nil, "", errNoRoomToPark
}

// CheckIntake says why batches of interactions are not being counted or kept, or returns nil. While
// counting is paused on purpose they may wait. A broker that cannot be asked is for Check to report.
func (b *Broker) CheckIntake(ctx context.Context, paused bool) error {
	stream, err := b.stream(ctx, topicv1.InteractionsTopic)
	if err != nil {
		return nil //nolint:nilerr // Check reports it.
	}
	if err := checkBacklog(stream.CachedInfo(), paused); err != nil {
		return err
	}
	if _, _, err := b.roomToPark(ctx); errors.Is(err, errNoRoomToPark) {
		return err
	}
	return nil
}

func checkBacklog(info *jetstream.StreamInfo, paused bool) error {
	waiting, limit := info.State, info.Config.MaxBytes
	waited := info.TimeStamp.Sub(waiting.FirstTime) // by the broker's clock alone
	switch {
	case waiting.Msgs == 0:
		return nil
	case limit > 0 && int64(waiting.Bytes)+maxBatchBytes > limit:
		return fmt.Errorf("the broker is full with %d uncounted batches of interactions, and refuses more", waiting.Msgs)
	case !paused && waited > intakePatience:
		return fmt.Errorf("%d batches of interactions wait on the broker, one of them for %s; check that every shard answers and that an instance has the role relay",
			waiting.Msgs, waited.Round(time.Second))
	default:
		return nil
	}
}
