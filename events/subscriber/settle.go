package subscriber

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/events/topicv1"
)

// lastWord is how long a handler has to finish once its subscriber stops.
const lastWord = time.Second

// verdictKey finds, in a message's context, where its handler's error goes. A Nack carries none.
type verdictKey struct{}

func blame(m *message.Message, err error) error {
	if verdict, ours := m.Context().Value(verdictKey{}).(*atomic.Pointer[error]); ours && err != nil {
		verdict.Store(&err)
	}
	return err
}

// settle has an event handled or parked, and reports false if working ends
// first. An attempt that has begun is cut short only by the end of ctx.
func (r *reader) settle(ctx, working context.Context, e *event) bool {
	if len(r.config.Types) > 0 && e.kind() != topicv1.TypeResync && !slices.Contains(r.config.Types, e.kind()) {
		return true
	}
	for attempt, wait := 1, r.config.Backoff; ; attempt, wait = attempt+1, 2*wait {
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
		if wait = min(wait, maxBackoff); !pause(working, wait) {
			return false
		}
	}
}

func (r *reader) attempt(ctx, working context.Context, e *event) error {
	select {
	case r.handlers <- struct{}{}:
		defer func() { <-r.handlers }()
	case <-working.Done():
		return working.Err()
	}
	verdict := new(atomic.Pointer[error])
	m := message.NewMessageWithContext(context.WithValue(ctx, verdictKey{}, verdict), e.Headers().Get(topicv1.IDHeader), e.Data())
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
			if given := verdict.Load(); given != nil {
				return *given
			}
			return errors.New("the handler refused it")
		case <-stopping:
			stopping, giveUp = nil, time.After(lastWord)
		case <-giveUp:
			return ctx.Err()
		}
	}
}

func (r *reader) park(ctx context.Context, e *event, why error) error {
	partition := strconv.Itoa(r.partition)
	if r.replays() {
		partition = e.Subject()[strings.LastIndexByte(e.Subject(), '.')+1:]
	}
	parked := &nats.Msg{Subject: r.config.Prefix.Parked(r.topic, r.config.Group, partition), Header: topicv1.EventHeaders(e.Headers())}
	parked.Header.Set(topicv1.ErrorHeader, topicv1.ErrorText(why))
	// A replay reads any other from the log again.
	if !r.topic.HasHistory() || e.kind() == topicv1.TypeResync {
		parked.Data = e.Data()
	}
	_, err := r.js.PublishMsg(ctx, parked)
	return err
}
