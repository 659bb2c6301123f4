package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

// stream looks a stream up, having made sure that they all exist.
func (b *Broker) stream(ctx context.Context, name string) (*link, jetstream.Stream, error) {
	l := b.link.Load()
	if l == nil || !l.Conn().IsConnected() {
		return nil, nil, ErrDown
	}
	for again := true; ; again = false {
		if err := b.prepare(ctx, l); err != nil {
			return nil, nil, ErrDown.Because(err)
		}
		stream, err := l.Stream(ctx, name)
		if err == nil {
			return l, stream, nil
		} else if !again || !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, nil, ErrDown.Because(err)
		}
		l.prepared.Store(0)
	}
}

func (b *Broker) prepare(ctx context.Context, l *link) error {
	select {
	case l.preparing <- struct{}{}:
		defer func() { <-l.preparing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	session := l.session()
	if l.prepared.Load() == session {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	for topic, config := range b.streams() {
		if config.Replicas = b.Replicas; b.Replicas == 0 && l.Conn().ConnectedClusterName() != "" {
			config.Replicas = 3
		}
		stream, err := l.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = b.create(ctx, l, topic, config)
		} else if err == nil {
			err = adopt(ctx, l, stream, config)
		}
		if err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	l.prepared.Store(session)
	return nil
}

// streams describes each topic's stream, and under no topic the one for parking.
func (b *Broker) streams() map[topicv1.Topic]jetstream.StreamConfig {
	n := b.Names
	all := map[topicv1.Topic]jetstream.StreamConfig{
		"": {
			Name: n.ParkingStream(), Subjects: []string{n.String() + ".parked.>", n.String() + ".replay.>"}, Retention: jetstream.WorkQueuePolicy,
			MaxBytes: parkingBytes, MaxMsgsPerSubject: parkedByPartition, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		},
		topicv1.InteractionsTopic: {
			Name: n.Stream(topicv1.InteractionsTopic), Subjects: []string{n.Subject(topicv1.InteractionsTopic)}, Retention: jetstream.WorkQueuePolicy,
		},
	}
	for _, d := range topicv1.Catalog() {
		config := jetstream.StreamConfig{
			Name: n.Stream(d.Topic), Description: d.Summary, Subjects: []string{n.Subject(d.Topic) + ".>"},
			Metadata: map[string]string{topicv1.PartitionsKey: strconv.Itoa(b.Partitions)},
		}
		if d.Topic.HasHistory() {
			config.Metadata[topicv1.RetentionKey] = b.Retention.String() // for Trim, in place of a MaxAge
		} else {
			config.MaxMsgsPerSubject = 1
		}
		all[d.Topic] = config
	}
	return all
}

// create notes in a new stream which groups have lost their places with an earlier one.
func (b *Broker) create(ctx context.Context, l *link, topic topicv1.Topic, config jetstream.StreamConfig) error {
	if _, published := topic.Describe(); published {
		known, err := b.Known(ctx, topic)
		if err != nil {
			return err
		}
		for _, group := range known {
			config.Metadata[topicv1.EarlierGroupsKey] += group.Fingerprint() + " "
		}
	}
	_, err := l.CreateStream(ctx, config)
	return err
}

// adopt leaves alone what an operator may have tuned in a stream that exists, but for an expiry.
func adopt(ctx context.Context, l *link, stream jetstream.Stream, config jetstream.StreamConfig) error {
	partitions := config.Metadata[topicv1.PartitionsKey]
	switch has := stream.CachedInfo().Config; {
	case has.Metadata[topicv1.PartitionsKey] != partitions:
		return errors.New("it belongs to a store with another number of shards; give this one a prefix of its own")
	case has.MaxAge != 0 || has.Metadata[topicv1.RetentionKey] != config.Metadata[topicv1.RetentionKey]:
		has.MaxAge = 0
		maps.Copy(has.Metadata, config.Metadata)
		if _, err := l.UpdateStream(ctx, has); err != nil {
			return err
		}
	}
	return rewindOverrun(ctx, stream)
}

// Messages returns how many events of a topic the broker holds.
func (b *Broker) Messages(ctx context.Context, topic topicv1.Topic) (int64, error) {
	_, stream, err := b.stream(ctx, b.Names.Stream(topic))
	if err != nil {
		return 0, err
	}
	return int64(stream.CachedInfo().State.Msgs), nil
}

// Drop deletes the namespace's streams, with their groups. Nothing may be publishing to them.
func (b *Broker) Drop(ctx context.Context) error {
	l := b.link.Load()
	if l == nil {
		return ErrDown
	}
	for _, stream := range b.streams() {
		if err := l.DeleteStream(ctx, stream.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return ErrDown.Because(err)
		}
	}
	return nil
}
