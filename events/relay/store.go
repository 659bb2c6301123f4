package relay

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/projections/follow"
)

// shardPatience keeps a shard that is down from holding up the other shards' topics.
const shardPatience = 2 * time.Second

// StoreFacts returns what a broker must know of a store.
func StoreFacts(store *dbproxy.Store) broker.Store {
	return storeFacts{Control: store.Control(), store: store}
}

type storeFacts struct {
	*control.Control
	store *dbproxy.Store
}

func (s storeFacts) Restored(ctx context.Context) (bool, error) {
	var unanswered error
	for _, shard := range s.store.Shards() {
		head, err := shard.Head(ctx)
		if head.Era > 0 {
			return true, nil
		}
		unanswered = errors.Join(unanswered, err)
	}
	return false, unanswered
}

func (s storeFacts) Published(ctx context.Context, topic topicv1.Topic, resume string) (bool, error) {
	marks, err := parseResume(topic, resume, len(s.store.Shards()))
	if err != nil {
		return false, nil //nolint:nilerr // This store writes no such header.
	}
	last := marks[len(marks)-1].LogOnly()
	_, head, err := follow.ReadLog(ctx, s.store.Shards()[last.Shard], last, 0)
	if follow.Lost(err) {
		return false, nil
	}
	// Every store's log has position zero of era zero, so that mark proves nothing. An entry's check or a later era is unique to one store.
	return err == nil && head.Era == last.Era && (last.Check != 0 || last.Era != 0), err
}

func (s storeFacts) HasEventsBefore(ctx context.Context, t time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	for _, shard := range s.store.Shards() {
		if first, _, err := shard.Log(ctx, 0, 1); err == nil && len(first) > 0 && first[0].Time < eventlog.TimeOf(t) {
			return true
		}
	}
	return false
}
