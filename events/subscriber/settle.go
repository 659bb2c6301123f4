package subscriber

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// stopGrace is how long a handler has to finish once its subscriber stops.
const stopGrace = time.Second

// outcomeKey finds, in a message's context, where its handler's error goes, since a Nack carries no error.
type outcomeKey struct{}

// These failures may be outages, so they never park an event.
var (
	errUnexplained = fmt.Errorf("the handler's error is unknown, as a router does not pass it on; add subscriber.Middleware, or this counts as an outage: %w", ErrOutage)
	errUnchecked   = fmt.Errorf("could not learn whether the replayed event is superseded: %w", ErrOutage)
)

// noteOutcome records the outcome of handling a message, and returns it.
func noteOutcome(m *message.Message, err error) error {
	if outcome, ours := m.Context().Value(outcomeKey{}).(*atomic.Pointer[error]); ours {
		outcome.Store(&err)
	}
	return err
}

// settle has an event handled or parked, and reports false if working ends
// first. An attempt that has begun is cut short only by the end of ctx.
func (r *reader) settle(ctx, working context.Context, e *event) bool {
	if len(r.config.Types) > 0 && e.kind() != topicv1.TypeResync && !slices.Contains(r.config.Types, e.kind()) {
		return true
	}
	wait := min(r.config.Backoff, maxBackoff)
	for attempt := 1; ; attempt++ {
		why := r.attempt(ctx, working, e)
		if why == nil || working.Err() != nil {
			return why == nil
		}
		log := r.config.Logger.With("event", e.Headers().Get(topicv1.IDHeader), "attempt", attempt, "error", why)
		if errors.Is(why, ErrPermanent) || attempt >= r.config.Attempts && !errors.Is(why, ErrOutage) {
			err := r.park(ctx, e, why)
			if err == nil {
				log.Error("parked an event")
				return true
			}
			log = log.With("parking", err)
		}
		log.Warn("an event failed, and will be tried again")
		if !pause(working, wait) {
			return false
		}
		wait = min(2*wait, maxBackoff)
	}
}

func (r *reader) attempt(ctx, working context.Context, e *event) error {
	select {
	case r.handlers <- struct{}{}:
		defer func() { <-r.handlers }()
	case <-working.Done():
		return working.Err()
	}
	if superseded, err := r.superseded(working, e); err != nil {
		return fmt.Errorf("%w: %w", errUnchecked, err)
	} else if superseded {
		r.config.Logger.Info("dropped a replayed event that a later one has superseded", "event", e.Headers().Get(topicv1.IDHeader))
		return nil
	}
	outcome := new(atomic.Pointer[error])
	m := message.NewMessageWithContext(context.WithValue(ctx, outcomeKey{}, outcome), e.Headers().Get(topicv1.IDHeader), e.Data())
	for name, values := range topicv1.EventHeaders(e.Headers()) {
		m.Metadata[name] = values[0]
	}
	select {
	case r.out <- m:
	case <-working.Done():
		return working.Err()
	}

	var giveUp <-chan time.Time
	for stopping := ctx.Done(); ; {
		select {
		case <-m.Acked():
			return nil
		case <-m.Nacked():
			if given := outcome.Load(); given != nil && *given != nil {
				return *given
			}
			return errUnexplained
		case <-stopping:
			stopping, giveUp = nil, time.After(stopGrace)
		case <-giveUp:
			return ctx.Err()
		}
	}
}

// superseded reports whether a later event of a replayed event's archive, or a resync, has been
// published since the replay. The group may have been stopped, or its handler failing, for long.
func (r *reader) superseded(ctx context.Context, e *event) (bool, error) {
	if !r.replays() || e.kind() == topicv1.TypeStepChanged {
		return false, nil
	}
	key := e.Headers().Get(topicv1.KeyHeader)
	if key == "" {
		return false, nil
	}
	through, throughErr := strconv.ParseUint(e.Headers().Get(topicv1.CurrentThroughHeader), 10, 64)
	partition, partitionErr := strconv.Atoi(e.replayedPartition())
	if err := errors.Join(throughErr, partitionErr); err != nil {
		return false, err
	}
	next := func(key string, after uint64) (*jetstream.RawStreamMsg, error) {
		msg, err := r.source.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(r.config.Prefix.Partition(r.topic, partition, key)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, nil
		}
		return msg, err
	}
	if resync, err := next(topicv1.ResyncKey, through); resync != nil || err != nil {
		return resync != nil, err
	}
	for {
		later, err := next(key, max(through, e.checked))
		if later == nil {
			return false, err
		}
		if later.Header.Get(topicv1.AIDHeader) == e.aid() && later.Header.Get(topicv1.IDHeader) != e.Headers().Get(topicv1.IDHeader) &&
			topicv1.Type(later.Header.Get(topicv1.TypeHeader)) != topicv1.TypeStepChanged {
			return true, nil
		}
		e.checked = later.Sequence
	}
}

func (e *event) replayedPartition() string {
	return e.Subject()[strings.LastIndexByte(e.Subject(), '.')+1:]
}

func (r *reader) park(ctx context.Context, e *event, why error) error {
	partition := strconv.Itoa(r.partition)
	if r.replays() {
		partition = e.replayedPartition()
	}
	parked := &nats.Msg{Subject: r.config.Prefix.Parked(r.topic, r.config.Group, partition), Header: topicv1.EventHeaders(e.Headers())}
	parked.Header.Set(topicv1.ErrorHeader, topicv1.ErrorText(why))
	// A replay reads the data of any other event from the store.
	if e.kind() == topicv1.TypeResync {
		parked.Data = e.Data()
	}
	_, err := r.js.PublishMsg(ctx, parked)
	return err
}
