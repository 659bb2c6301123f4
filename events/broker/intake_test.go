package broker

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestABatchThatWaitsLongIsAStopUnlessCountingIsPaused(t *testing.T) {
	b := start(t)
	stream, err := b.stream(t.Context(), topicv1.InteractionsTopic)
	testenv.OK(t, err)
	later := func() *jetstream.StreamInfo {
		info, err := stream.Info(t.Context())
		testenv.OK(t, err)
		info.TimeStamp = info.TimeStamp.Add(time.Minute)
		return info
	}
	testenv.OK(t, checkBacklog(later(), false))
	_, err = stream.conn.Publish(t.Context(), b.Names.Subject(topicv1.InteractionsTopic), nil)
	testenv.OK(t, err)
	testenv.OK(t, b.CheckIntake(t.Context(), false))
	testenv.OK(t, checkBacklog(later(), true))
	if checkBacklog(later(), false) == nil {
		t.Error("a batch has waited for a minute, and nothing says so")
	}
}
