package relay

import (
	"context"
	"fmt"
	"iter"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// Retained yields the events of the public or the production topic that the broker holds of a shard past a
// position, each archive's in order. They may be of a history that the shard has lost: topics.ParseID gives
// each one's mark. It fails while the broker is down or its streams are another store's.
func (r *Relay) Retained(ctx context.Context, topic topicv1.Topic, shard idgen.Shard, after eventlog.Position) iter.Seq2[topicv1.Event, error] {
	return r.Broker.Retained(ctx, topic, int(shard), after)
}

// LastRetained returns how far the shard's log had been read when the broker got its last message
// of a topic, or nil if it holds none. It fails as Retained does.
func (r *Relay) LastRetained(ctx context.Context, topic topicv1.Topic, shard idgen.Shard) (*eventlog.Mark, error) {
	resume, err := r.Broker.Resume(ctx, topic, int(shard))
	if err != nil || resume == "" {
		return nil, err
	}
	marks, err := parseResume(topic, resume, len(r.Store.Shards()))
	if err != nil {
		return nil, err
	}
	return new(marks[len(marks)-1].LogOnly()), nil
}

// checkLogs fails unless every shard's log still has what the broker holds of a topic.
func (r *Relay) checkLogs(ctx context.Context, topic topicv1.Topic) error {
	for _, shard := range r.Store.Shards() {
		last, err := r.LastRetained(ctx, topic, shard.Number())
		if last != nil {
			err = follow.Check(ctx, shard, *last)
		}
		if err != nil {
			return fmt.Errorf("shard %d: %w", shard.Number(), err)
		}
	}
	return nil
}
