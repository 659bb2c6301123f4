package subscriber

import (
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// delivery is a message about an archive, on a subject that archives share.
type delivery struct {
	jetstream.Msg
	aid int
}

func (delivery) Subject() string { return "topic.0.7" }
func (delivery) Ack() error      { return nil }
func (d delivery) Headers() nats.Header {
	return nats.Header{topicv1.AIDHeader: {strconv.Itoa(d.aid)}}
}

// A turn lasts as long as its process, so whatever it keeps of an archive is kept for good.
func TestATurnForgetsAnArchiveWhoseEventsAreFinished(t *testing.T) {
	js, err := jetstream.New(new(nats.Conn))
	if err != nil {
		t.Fatal(err)
	}
	r := &reader{subscription: &subscription{Subscriber: &Subscriber{js: js, config: Config{Types: []topicv1.Type{topicv1.TypeClosed}}}}}
	turn := &turn{reader: r, latest: map[string]*event{}, finished: make(chan *event, window)}
	for _, aid := range []int{1, 2, 1, 3} {
		turn.waiting = append(turn.waiting, &event{Msg: delivery{aid: aid}, done: make(chan struct{})})
	}
	for turn.start(t.Context(), t.Context()); turn.started > 0; {
		turn.finish(<-turn.finished)
	}
	if len(turn.latest) > 0 {
		t.Errorf("it still holds the events of %d archives", len(turn.latest))
	}
}
