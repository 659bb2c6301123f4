package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
)

// ErrNoGroup is the fault for a group that has never read a topic.
var ErrNoGroup = fault.New(fault.NotFound, "GROUP_NOT_FOUND", "no group of that name reads the topic; `gaojian groups` lists them")

// Group is how one group stands on one topic.
type Group struct {
	Name        topicv1.Group
	Topic       topicv1.Topic
	Lag, Parked int64
	Active      bool
	Expired     bool // it fell behind the retention, and gets nothing until it is reset
	Restarted   bool // the broker lost its place, and it has not been reset since
	Incomplete  bool // it asked for the beginning when the broker no longer had that
}

// Groups lists the groups by name.
func (b *Broker) Groups(ctx context.Context) (groups []Group, err error) {
	parking, err := b.stream(ctx, parkingTopic)
	if err != nil {
		return nil, err
	}
	aside, err := parking.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, ErrDown.Because(err)
	}
	stored := map[string]int64{} // by subject, less the partition
	for subject, n := range aside.State.Subjects {
		stored[strings.TrimSuffix(subject, lastToken(subject))] += int64(n)
	}

	for _, topic := range streamTopics()[1:] { // all but the parking stream
		stream, all, err := b.consumers(ctx, topic)
		if err != nil {
			return nil, err
		}
		found := map[topicv1.Group]Group{}
		for _, c := range all {
			name := topicv1.GroupOfConsumer(c.Name)
			g := cmp.Or(found[name], Group{
				Name: name, Topic: topic, Parked: stored[b.Names.Parked(topic, name, "")], Lag: stored[b.Names.Replayed(topic, name, "")],
			})
			g.Lag, g.Active = g.Lag+int64(c.NumPending)+int64(c.NumAckPending), g.Active || c.NumWaiting > 0
			g.Expired = g.Expired || topicv1.Expired(c.Config.PauseUntil)
			g.Restarted = g.Restarted || c.Config.Metadata[topicv1.RestartedKey] != ""
			g.Incomplete = g.Incomplete || c.Config.DeliverPolicy == jetstream.DeliverAllPolicy && truncatedBy(stream, c.Created)
			found[name] = g
		}
		for _, g := range found {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Topic, b.Topic)) })
	return groups, nil
}

// GroupNames returns the groups that read a topic, in order.
func (b *Broker) GroupNames(ctx context.Context, topic topicv1.Topic) ([]topicv1.Group, error) {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return nil, err
	}
	return groupsOf(ctx, stream)
}

func groupsOf(ctx context.Context, stream jetstream.Stream) (groups []topicv1.Group, err error) {
	list := stream.ConsumerNames(ctx)
	for name := range list.Name() {
		groups = append(groups, topicv1.GroupOfConsumer(name))
	}
	slices.Sort(groups)
	return slices.Compact(groups), list.Err()
}

func (b *Broker) consumers(ctx context.Context, topic topicv1.Topic) (*ownStream, []*jetstream.ConsumerInfo, error) {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return nil, nil, err
	}
	all, err := consumersOf(ctx, stream)
	return stream, all, err
}

func consumersOf(ctx context.Context, stream jetstream.Stream) (all []*jetstream.ConsumerInfo, err error) {
	list := stream.ListConsumers(ctx)
	for c := range list.Info() {
		all = append(all, c)
	}
	if list.Err() != nil {
		return nil, ErrDown.Because(list.Err())
	}
	return all, nil
}

// Reset moves a group to the events stored from a time on. The zero time is
// the beginning, and is incomplete if the broker no longer has the topic's first events.
func (b *Broker) Reset(ctx context.Context, topic topicv1.Topic, group topicv1.Group, to time.Time) (incomplete bool, err error) {
	stream, all, err := b.consumers(ctx, topic)
	if err != nil {
		return false, err
	}
	all = slices.DeleteFunc(all, func(c *jetstream.ConsumerInfo) bool { return topicv1.GroupOfConsumer(c.Name) != group })
	if len(all) == 0 {
		return false, ErrNoGroup
	}
	metadata := stream.CachedInfo().Config.Metadata
	if kept := topicv1.RetentionOf(metadata); !to.IsZero() && kept > 0 && time.Since(to) > kept {
		return false, fault.BadField("to", "is older than the %s that the broker keeps; /v1/events has everything", kept)
	}
	// A caller that hangs up must not leave the group half moved.
	ctx = context.WithoutCancel(ctx)
	for _, c := range all {
		config := c.Config
		config.DeliverPolicy, config.OptStartSeq, config.OptStartTime, config.PauseUntil = jetstream.DeliverAllPolicy, 0, nil, nil
		delete(config.Metadata, topicv1.RestartedKey)
		if !to.IsZero() {
			config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &to
		}
		if err := recreate(ctx, stream, config); err != nil {
			return false, ErrDown.Because(err)
		}
	}
	return to.IsZero() && metadata[topicv1.TruncatedKey] != "", nil
}

// recreate is the only way to move a consumer to before its first start.
func recreate(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig) (err error) {
	// A running subscriber may make the consumer again first.
	for range 3 {
		if err = stream.DeleteConsumer(ctx, config.Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
		if _, err = stream.CreateConsumer(ctx, config); !errors.Is(err, jetstream.ErrConsumerExists) {
			break
		}
	}
	return err
}

// rewindOverrun moves back consumers that are past the end of a stream which
// has lost its tail. JetStream would let them skip what takes its place.
func rewindOverrun(ctx context.Context, stream jetstream.Stream) error {
	all, err := consumersOf(ctx, stream)
	if err != nil || len(all) == 0 {
		return err
	}
	info, err := stream.Info(ctx) // after the consumers, which are thus never ahead by chance
	if err != nil {
		return err
	}
	for _, c := range all {
		if config := c.Config; c.Delivered.Stream > info.State.LastSeq {
			config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartSequencePolicy, nil
			config.OptStartSeq = min(c.AckFloor.Stream, info.State.LastSeq) + 1
			if err := recreate(ctx, stream, config); err != nil {
				return err
			}
		}
	}
	return nil
}
