package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// Sink is a broker that topics can be published to. Each shard is one partition of each topic.
//
// A sink keeps no checkpoint. Instead each message has a broker.ResumeHeader, and publishing
// goes on from that of the partition's last message, so whatever a sink loses is published again.
type Sink interface {
	// Open finds where a partition ends. It fails with broker.ErrDown or broker.ErrForeign if the sink raises an alarm of its own.
	Open(context.Context, topicv1.Topic, *dbproxy.Shard) (Partition, PartitionInfo, error)
}

// Partition takes one topic's events of one shard. One goroutine uses it, and opens it anew after any
// error. Each method fails with broker.ErrChanged if the partition is no longer as this publisher left it.
type Partition interface {
	// Publish stores messages, each archive's in order, and the last only if all the others are stored.
	// A message without a topicv1.AIDHeader is a resync, which replaces all before it.
	Publish(context.Context, []*message.Message) error
	// Erase removes the earlier events of archives, or promises durably that Tend will.
	Erase(context.Context, []idgen.AID) error
	// NoteTruncated tells subscribers that the partition starts later than the log does.
	NoteTruncated(context.Context) error
	// Tend does a little of the partition's own work between pages, and reports whether there is more to do at once.
	Tend(context.Context) (more bool, err error)
}

// PartitionInfo is what a sink knows of a partition when it opens it.
type PartitionInfo struct {
	Resume    string        // the broker.ResumeHeader of the last message, or "" if there is none
	Room      int           // the largest payload that it takes
	Retention time.Duration // how long it keeps events
	Created   time.Time     // no subscriber is older
	// Replaced says that the partition replaced another store's, whose events subscribers may still hold.
	Replaced bool
	// OldTotals says that the partition holds totals of format 1, and HasGroups then says whether anybody subscribes to them.
	OldTotals, HasGroups bool
}

// NewFollower returns the follower that publishes a topic to a sink. Its lag is known only for the shards that this instance publishes.
func NewFollower(store *dbproxy.Store, topic topicv1.Topic, sink Sink, log *slog.Logger) *follow.Follower {
	var reached dbproxy.PerShard[atomic.Pointer[eventlog.Mark]]
	f := &follow.Follower{Name: string(topic), Doing: "publishing " + string(topic), Store: store, Pace: paceOf(topic), Log: log, Excused: sinkAlarms}
	f.Start = func(shard *dbproxy.Shard) follow.Handler {
		p := &publisher{store: store, shard: shard, topic: topic, sink: sink, log: log, reached: reached.Of(shard.Number())}
		p.reached.Store(nil)
		return p.step
	}
	f.Reached = func(_ context.Context, shard idgen.Shard) (*eventlog.Mark, error) {
		if !f.Following(shard) {
			return nil, nil
		}
		return reached.Of(shard).Load(), nil
	}
	return f
}

func paceOf(topic topicv1.Topic) follow.Pace {
	if topic.HasHistory() {
		return follow.Pace{Poll: 200 * time.Millisecond}
	}
	// Totals are merged over seconds anyway.
	return follow.Pace{Poll: 500 * time.Millisecond, Linger: 500 * time.Millisecond}
}

// sinkAlarms reports whether the sink's own alarm tells of a failure.
func sinkAlarms(err error) bool {
	return errors.Is(err, broker.ErrDown) || errors.Is(err, broker.ErrForeign)
}
