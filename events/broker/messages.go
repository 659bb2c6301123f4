package broker

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

func headerOf(m *message.Message) nats.Header {
	header := make(nats.Header, len(m.Metadata)+2)
	for name, value := range m.Metadata {
		header[name] = []string{value}
	}
	return header
}

func aidOf(header nats.Header) idgen.AID { return idgen.AID(numberIn(header, topicv1.AIDHeader)) }

func positionOf(header nats.Header) eventlog.Position {
	return eventlog.Position(numberIn(header, PositionHeader))
}

// numberIn returns zero for a header that is absent.
func numberIn(header nats.Header, name string) int64 {
	n, _ := strconv.ParseInt(header.Get(name), 10, 64)
	return n
}

// lastOn returns the last message on a subject, or nil.
func lastOn(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return orNone(stream.GetLastMsgForSubject(ctx, subject))
}

// nextOn returns the first message on a subject from a sequence on, or nil.
func nextOn(ctx context.Context, stream jetstream.Stream, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	return orNone(stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(subject)))
}

func orNone(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = nil
	}
	return msg, err
}

// seek is like nextOn, for the first message that has reached some point, as all
// after it must have. Its cost is logarithmic in how far that is.
func seek(ctx context.Context, stream jetstream.Stream, subject string, from uint64, reached func(*jetstream.RawStreamMsg) bool) (found *jetstream.RawStreamMsg, _ error) {
	for stride, to := uint64(0), uint64(math.MaxUint64); from < to; stride = stride<<3 | 7 {
		at := from + min(stride, (to-from)/2)
		msg, err := nextOn(ctx, stream, subject, at)
		if err != nil {
			return nil, err
		}
		if msg == nil || reached(msg) {
			to, found = at, msg
		} else {
			from = msg.Sequence + 1
		}
	}
	return found, nil
}

// each calls visit with the stream's messages on a subject from a sequence on, until it returns false.
func each(ctx context.Context, stream jetstream.Stream, subject string, from uint64, visit func(*jetstream.RawStreamMsg) (bool, error)) error {
	for {
		msg, err := nextOn(ctx, stream, subject, from)
		if err != nil {
			return ErrDown.Because(err)
		} else if msg == nil {
			return nil
		}
		if more, err := visit(msg); err != nil || !more {
			return err
		}
		from = msg.Sequence + 1
	}
}

func dropBefore(ctx context.Context, stream jetstream.Stream, sequence uint64, options ...jetstream.StreamPurgeOpt) error {
	if sequence <= 1 { // To JetStream, zero means everything.
		return nil
	}
	return stream.Purge(ctx, append(options, jetstream.WithPurgeSequence(sequence))...)
}
