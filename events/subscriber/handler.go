package subscriber

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/events/topicv1"
)

// A handler wraps one of these in its error to say that the usual retries do not suit.
var (
	// ErrPermanent parks the event at once.
	ErrPermanent = errors.New("no retry can help")
	// ErrOutage says that the event is not at fault. It is tried again for as long as that lasts.
	ErrOutage = errors.New("a dependency is down")
)

// errUnfinished is why a message failed if its handler has not returned.
var errUnfinished = errors.New("the handler panicked, or refused the event with a Nack")

// Event is a CloudEvent with a payload of a known type.
type Event[Data proto.Message] struct {
	topicv1.Attributes
	Data Data
}

// Handler handles the events with one type of payload. On makes one.
type Handler func(context.Context, topicv1.Event) (handled bool, err error)

// On returns a handler for the events whose payload is a Data, such as *topicv1.PublicArchive.
func On[Data proto.Message](handle func(context.Context, Event[Data]) error) Handler {
	return func(ctx context.Context, event topicv1.Event) (bool, error) {
		data, ok := event.Data.(Data)
		if !ok {
			return false, nil
		}
		return true, handle(ctx, Event[Data]{Attributes: event.Attributes, Data: data})
	}
}

// Dispatch returns a Watermill handler that gives each event to the first of
// the handlers that takes it. An event that none takes is skipped, except that
// a resync is parked, so that it shows.
func Dispatch(handlers ...Handler) message.NoPublishHandlerFunc {
	return func(m *message.Message) error {
		_ = noteOutcome(m, errUnfinished)
		return noteOutcome(m, dispatch(m, handlers))
	}
}

func dispatch(m *message.Message, handlers []Handler) error {
	event, err := topicv1.Decode(m.Payload)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPermanent, err)
	}
	for _, handle := range handlers {
		if handled, err := handle(m.Context(), event); handled {
			return err
		}
	}
	if event.Type == topicv1.TypeResync {
		return fmt.Errorf("%w: partition %d lost history, and nothing handles a resync", ErrPermanent, event.Partition)
	}
	return nil
}

// Middleware tells a Subscriber why a router's handler failed, which the router does not. Without
// it, or Dispatch, every failure is taken for an ErrOutage and no event is parked.
func Middleware(handle message.HandlerFunc) message.HandlerFunc {
	return func(m *message.Message) ([]*message.Message, error) {
		_ = noteOutcome(m, errUnfinished)
		produced, err := handle(m)
		return produced, noteOutcome(m, err)
	}
}

// handleOne does for one message what a router would, and survives a panic.
func handleOne(m *message.Message, handle message.NoPublishHandlerFunc) {
	defer m.Nack() // It does nothing after an Ack.
	defer func() {
		if p := recover(); p != nil {
			_ = noteOutcome(m, fmt.Errorf("panic: %v", p))
		}
	}()
	_ = noteOutcome(m, errUnfinished)
	if err := handle(m); err != nil {
		_ = noteOutcome(m, err)
	} else {
		m.Ack()
	}
}
