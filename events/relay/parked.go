package relay

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// Replay hands a group's parked events to it again, but drops those that a later
// event of their archive has superseded. An id picks one event.
func (r *Relay) Replay(ctx context.Context, topic topicv1.Topic, group topicv1.Group, id string) (broker.Unparked, error) {
	return r.Broker.Replay(ctx, topic, group, id, func(ctx context.Context, parked broker.Parked, room int) (*message.Message, error) {
		event, err := r.current(ctx, topic, parked)
		if event == nil {
			return nil, err
		}
		return messageOf(ctx, topic, *event, room)
	})
}

// current reads a parked event from the store. It returns nil for one that is superseded, or was lost in a restore.
func (r *Relay) current(ctx context.Context, topic topicv1.Topic, parked broker.Parked) (*feed.Event, error) {
	shard := r.Store.Shards()[parked.AID.Shard(len(r.Store.Shards()))]
	var event feed.Event
	if topic.HasHistory() {
		var err error
		event, err = feed.Find(ctx, r.Store, topic, parked.ID)
		if errors.Is(err, feed.ErrNoEvent) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	records, err := command.Archives(shard).Snapshots(ctx, []idgen.AID{parked.AID})
	if err != nil || len(records) == 0 {
		return nil, err
	}
	now, err := archive.DecodeState(records[0].State)
	if err != nil {
		return nil, err
	}
	if !topic.HasHistory() {
		event = feed.Counted(shard.Number(), records[0], now)
	}
	if event.ID != parked.ID || event.Subject != parked.AID.String() || topics.Superseded(event.Event, now) {
		return nil, nil
	}
	return &event, nil
}

const sweepEvery = 2 * time.Second

// sweep erases what groups have set aside of archives that the topic has withdrawn, until ctx ends.
//
// It looks at each parked message once after it is stored, and at all of them again whenever the publisher
// has erased something. So none is left behind, in whatever order a parking, a replay and a purge happen.
func (r *Relay) sweep(ctx context.Context, topic topicv1.Topic, shard *dbproxy.Shard, erased *atomic.Bool) {
	var swept uint64
	r.repeat(ctx, "erasing the parked events of purged archives", sweepEvery, func() (err error) {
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
	states, err := statesOf(ctx, shard, aids)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(parked, func(p broker.Parked) bool {
		state, exists := states[p.AID]
		gone := state.Purged() || exists && !topic.HasHistory() && state.Shown() == 0
		// These two hold no text, and the group has yet to act on them.
		return !gone || p.Type == topicv1.TypeClosed || p.Type == topicv1.TypePurged
	}), nil
}

// statesOf returns the present state of those of the archives that exist.
func statesOf(ctx context.Context, shard *dbproxy.Shard, aids []idgen.AID) (map[idgen.AID]archive.State, error) {
	records, err := command.Archives(shard).Snapshots(ctx, aids)
	if err != nil {
		return nil, err
	}
	states := make(map[idgen.AID]archive.State, len(records))
	for _, r := range records {
		if states[r.ID], err = archive.DecodeState(r.State); err != nil {
			return nil, err
		}
	}
	return states, nil
}
