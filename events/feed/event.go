package feed

import (
	"context"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/follow"
)

// ErrNoEvent is the fault for an id that names no event of a topic.
var ErrNoEvent = fault.New(fault.NotFound, "EVENT_NOT_FOUND", "the topic has no such event; its archive may have been purged, or its shard restored")

// Find returns the event of the public or the production topic that has an id.
func Find(ctx context.Context, store *dbproxy.Store, topic topicv1.Topic, id string) (Event, error) {
	at, ok := topics.ParseID(id)
	if !ok || at.Shard < 0 || int(at.Shard) >= len(store.Shards()) || !topic.HasHistory() {
		return Event{}, ErrNoEvent
	}
	before := eventlog.Mark{Shard: at.Shard, Era: at.Era, Position: at.Position - 1}
	page, err := Read(ctx, store.Shards()[at.Shard], topic, before, 1)
	if err != nil && !follow.Lost(err) {
		return Event{}, err
	}
	if err != nil || len(page.Events) == 0 || page.Events[0].ID != id {
		return Event{}, ErrNoEvent
	}
	return page.Events[0], nil
}

// Original is like Find, but refuses an event whose data a purge has changed since it was published.
func (f *Feed) Original(ctx context.Context, topic topicv1.Topic, id string) (topicv1.Event, error) {
	event, err := Find(ctx, f.store, topic, id)
	if event.redacted {
		return topicv1.Event{}, ErrNoEvent
	}
	return event.Event, err
}
