package relay

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// Replay hands a group's parked events to it again, as the logs now tell them, and returns how many. An id picks one event.
func (r *Relay) Replay(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string) (int64, error) {
	return r.Broker.Replay(ctx, topic, group, id, func(ctx context.Context, id string, room int) (*message.Message, error) {
		at, ok := topics.ParseID(id)
		if !ok || int(at.Shard) >= len(r.Store.Shards()) {
			return nil, nil
		}
		before := feed.Place{Mark: events.Mark{Shard: at.Shard, Era: at.Era, Position: at.Position - 1}}
		switch page, err := feed.Read(ctx, r.Store.Shards()[at.Shard], topic, before, 1); {
		case err != nil && !feed.Lost(err):
			return nil, err
		case err != nil || len(page.Events) == 0 || page.Events[0].ID != id: // The group has been told to resynchronise.
			return nil, nil
		default:
			return messageOf(ctx, topic, page.Events[0], room)
		}
	})
}

// sweep erases what groups have set aside of archives that the topic has withdrawn, until ctx ends.
//
// It looks at each message once after it is stored, and at all of them once erased
// is set. So no order of a parking, a replay and a purge leaves one behind.
func (r *Relay) sweep(ctx context.Context, topic topicv1.Topic, shard *dbproxy.Shard, erased *atomic.Bool) {
	var swept uint64
	r.repeat(ctx, "erase the parked events of purged archives", sweepEvery, func() (err error) {
		if erased.Swap(false) {
			swept = 0
		}
		swept, err = r.Broker.Sweep(ctx, topic, int(shard.Number()), swept, func(parked []broker.Parked) ([]broker.Parked, error) {
			return withdrawn(ctx, topic, shard, parked)
		})
		return err
	})
}

func withdrawn(ctx context.Context, topic topicv1.Topic, shard *dbproxy.Shard, parked []broker.Parked) ([]broker.Parked, error) {
	aids := make([]idgen.AID, len(parked))
	for i, p := range parked {
		aids[i] = p.AID
	}
	records, err := shard.Snapshots(ctx, aids)
	if err != nil {
		return nil, err
	}
	gone := map[idgen.AID]bool{}
	for _, r := range records {
		state, err := archive.DecodeState(r.State)
		if err != nil {
			return nil, err
		}
		gone[r.AID] = state.Purged || !topic.HasHistory() && state.Shown() == 0
	}
	// These two hold no text, and the group has yet to act on them.
	return slices.DeleteFunc(parked, func(p broker.Parked) bool {
		return !gone[p.AID] || p.Type == topicv1.TypeClosed || p.Type == topicv1.TypePurged
	}), nil
}
