package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	upkeepEvery = time.Second
	trimEvery   = time.Minute
)

// keepUp notes a topic's new groups and drops its old events, until ctx ends.
func (r *Relay) keepUp(ctx context.Context, topic topicv1.Topic) {
	var noted []topicv1.Group
	var trimmed time.Time
	r.repeat(ctx, "looking after "+string(topic), min(upkeepEvery, r.Broker.Retention/4), func() (err error) {
		// Totals are limited in number, which an import reaches in seconds.
		if !topic.HasHistory() || time.Since(trimmed) >= min(trimEvery, r.Broker.Retention/4) {
			trimmed, err = time.Now(), r.trim(ctx, topic)
		}
		groups, failed := r.Broker.GroupNames(ctx, topic)
		if failed == nil && !slices.Equal(groups, noted) {
			if failed = r.Store.Control().NoteGroups(ctx, topic, groups); failed == nil {
				noted = groups
			}
		}
		return errors.Join(err, failed)
	})
}

// trim drops a topic's old events, but none while a shard may have lost some of
// them: the broker may then hold the only record of a takedown.
func (r *Relay) trim(ctx context.Context, topic topicv1.Topic) error {
	if topic.HasHistory() {
		if err := r.checkLogs(ctx, topic); err != nil {
			return err
		}
	}
	return r.Broker.Trim(ctx, topic)
}

// repeat does a chore now and then until ctx ends. Events do not wait for it, so a failure is only logged.
func (r *Relay) repeat(ctx context.Context, doing string, every time.Duration, chore func() error) {
	follow.Loop{Doing: doing, Pace: follow.Pace{Poll: every, MaxRetry: every}, Log: r.Log}.Run(ctx, func(context.Context) (bool, error) {
		if err := chore(); !sinkAlarms(err) {
			return false, err
		}
		return false, nil
	})
}
