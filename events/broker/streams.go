package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events/topicv1"
)

// parkingTopic stands for the parking stream where streams are listed by topic.
const parkingTopic topicv1.Topic = "parked"

// ownStream is one of this store's streams, with the connection on which it was looked up.
type ownStream struct {
	jetstream.Stream
	conn *connection
}

// stream looks a topic's stream up, having made sure that all the streams exist and are this store's.
func (b *Broker) stream(ctx context.Context, topic topicv1.Topic) (*ownStream, error) {
	name := b.Names.Stream(topic)
	c, err := b.connected()
	if err != nil {
		return nil, err
	}
	if b.Host != nil {
		if err := b.Host.confirm(ctx); err != nil {
			return nil, err
		}
	}
	for range 2 {
		if err := b.prepareOnce(ctx, c); err != nil {
			return nil, asDown(err)
		}
		asked := time.Now()
		stream, err := c.Stream(ctx, name)
		if err == nil && b.owns(stream) {
			b.confirmed.Store(&asked)
			return &ownStream{Stream: stream, conn: c}, nil
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, ErrDown.Because(err)
		}
		c.prepared.Store(0)
	}
	return nil, ErrDown.Because(fmt.Errorf("stream %s keeps changing", name))
}

// prepareOnce prepares the streams once for each session of the connection.
func (b *Broker) prepareOnce(ctx context.Context, c *connection) error {
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if c.prepared.Load() == c.session() {
		return nil
	}
	// Every partition's publisher keeps asking, which must not load the other store's broker.
	if time.Since(c.refused) < retryPause {
		return ErrForeign
	}
	_, err = b.prepare(ctx, c, false)
	if errors.Is(err, ErrForeign) {
		c.refused = time.Now()
		b.confirmed.Store(nil)
	}
	return err
}

// prepare makes the streams exist as this store's, and returns whose they were. The connection must be locked.
func (b *Broker) prepare(ctx context.Context, c *connection, takeOver bool) (relation, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*callTimeout)
	defer cancel()
	session := c.session()
	lineage, err := b.Store.Lineage(ctx)
	if err != nil {
		return 0, err
	}
	found, err := b.existing(ctx, c)
	if err != nil {
		return 0, err
	}
	other, err := b.relationTo(ctx, found, lineage)
	if err != nil {
		return 0, err
	}
	// If the broker has lost its streams, a store that was refused before must not make them ahead of their owner.
	if len(found) == 0 && !c.refused.IsZero() && b.Host == nil {
		other = unrelated
	}
	if other != same {
		if !takeOver && !b.mayTakeUnasked(found, other) {
			return 0, ErrForeign
		}
		if err := b.evict(ctx, c, found, other, lineage); err != nil {
			return 0, err
		}
	}
	// Of two stores that start at once, the one that makes the first stream gets them all.
	for _, topic := range streamTopics() {
		config := b.configOf(c, topic, lineage)
		switch stream := found[topic]; {
		case stream == nil:
			err = b.create(ctx, c, topic, config, nil)
		case other == unrelated:
			err = b.replace(ctx, c, topic, config, stream)
		default:
			err = b.adopt(ctx, c, topic, config, stream)
		}
		if err != nil {
			return 0, fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	c.refused = time.Time{}
	c.prepared.Store(session)
	return other, nil
}

// streamTopics lists the streams, with the parking stream first.
func streamTopics() []topicv1.Topic {
	all := []topicv1.Topic{parkingTopic, topicv1.InteractionsTopic}
	for _, d := range topicv1.Catalog() {
		all = append(all, d.Topic)
	}
	return all
}

func (b *Broker) existing(ctx context.Context, c *connection) (map[topicv1.Topic]jetstream.Stream, error) {
	found := map[topicv1.Topic]jetstream.Stream{}
	for _, topic := range streamTopics() {
		stream, err := c.Stream(ctx, b.Names.Stream(topic))
		if err == nil {
			found[topic] = stream
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return found, nil
}

// configOf describes a topic's stream as it is when new.
func (b *Broker) configOf(c *connection, topic topicv1.Topic, lineage control.Lineage) jetstream.StreamConfig {
	n := b.Names
	config := jetstream.StreamConfig{
		Name: n.Stream(topic), Replicas: b.Replicas, Metadata: map[string]string{ownerKey: string(b.Store.ID()), lineageKey: string(lineage)},
	}
	if b.Replicas == 0 && c.Conn().ConnectedClusterName() != "" {
		config.Replicas = 3
	}
	if b.Host != nil {
		config.Metadata[shadowKey] = "true"
	}
	switch topic {
	case parkingTopic:
		config.Subjects = []string{n.String() + ".parked.>", n.String() + ".replay.>", n.String() + ".erasing.>"}
		config.Retention, config.Discard, config.DiscardNewPerSubject = jetstream.WorkQueuePolicy, jetstream.DiscardNew, true
		config.MaxBytes, config.MaxMsgsPerSubject = parkingBytes, parkedByPartition
	case topicv1.InteractionsTopic:
		config.Subjects = []string{n.Subject(topic)}
		config.Retention, config.Discard = jetstream.WorkQueuePolicy, jetstream.DiscardNew
		config.MaxBytes, config.MaxMsgSize = b.backlogBytes(), maxBatchBytes
	default:
		d, _ := topic.Describe()
		config.Description, config.Subjects = d.Summary, []string{n.Subject(topic) + ".>"}
		config.Metadata[topicv1.PartitionsKey] = strconv.Itoa(b.Partitions)
		if topic.HasHistory() {
			config.Metadata[topicv1.RetentionKey] = b.Retention.String() // for Trim, in place of a MaxAge
		} else {
			config.MaxMsgsPerSubject = 1
		}
	}
	return config
}

// create makes a stream. Its metadata names the groups that lost their places with an earlier
// stream, and says whether the topic has events that are too old to be published again.
func (b *Broker) create(ctx context.Context, c *connection, topic topicv1.Topic, config jetstream.StreamConfig, displaced []topicv1.Group) error {
	if _, published := topic.Describe(); published {
		known, err := b.Store.Groups(ctx, topic)
		if err != nil {
			return err
		}
		for _, group := range slices.Concat(known, displaced) {
			config.Metadata[topicv1.EarlierGroupsKey] += group.Fingerprint() + " "
		}
	}
	if topic.HasHistory() && b.Store.HasEventsBefore(ctx, time.Now().Add(-b.Retention)) {
		config.Metadata[topicv1.TruncatedKey] = time.Time{}.Format(time.RFC3339Nano)
	}
	_, err := c.CreateStream(ctx, config)
	return err
}

// replace puts an empty stream in place of an unrelated store's.
func (b *Broker) replace(ctx context.Context, c *connection, topic topicv1.Topic, config jetstream.StreamConfig, old jetstream.Stream) error {
	displaced, err := groupsOf(ctx, old)
	if err != nil {
		return err
	}
	if err := c.DeleteStream(ctx, config.Name); err != nil {
		return err
	}
	config.Metadata[emptiedKey] = "true"
	return b.create(ctx, c, topic, config, displaced)
}

// adopt makes an existing stream this store's. It keeps what an operator may have tuned, except settings that would drop unread messages.
func (b *Broker) adopt(ctx context.Context, c *connection, topic topicv1.Topic, config jetstream.StreamConfig, stream jetstream.Stream) error {
	info := stream.CachedInfo()
	want := info.Config
	want.MaxAge, want.Metadata = 0, withNotes(stream, config.Metadata)
	switch topic {
	case parkingTopic:
		want.Subjects = config.Subjects
	case topicv1.InteractionsTopic:
		want.Discard = config.Discard
		if want.MaxBytes <= 0 {
			// JetStream would drop the oldest batches to fit a limit that is below what it holds.
			want.MaxBytes = max(config.MaxBytes, 2*int64(info.State.Bytes))
		}
		if want.MaxMsgSize <= 0 {
			want.MaxMsgSize = config.MaxMsgSize
		}
	default:
		if b.trimmedUnnoted(ctx, topic, stream) {
			maps.Copy(want.Metadata, truncatedNote(stream))
		}
	}
	if !reflect.DeepEqual(want, info.Config) {
		if _, err := c.UpdateStream(ctx, want); err != nil {
			return err
		}
	}
	return rewindOverrun(ctx, stream)
}

// trimmedUnnoted reports whether a stream that is new to this store may lack its topic's first events without saying so.
func (b *Broker) trimmedUnnoted(ctx context.Context, topic topicv1.Topic, stream jetstream.Stream) bool {
	return topic.HasHistory() && !b.owns(stream) && metadataOf(stream)[topicv1.TruncatedKey] == "" &&
		b.Store.HasEventsBefore(ctx, time.Now().Add(-b.Retention))
}

// withNotes returns a copy of a stream's metadata with more.
func withNotes(stream jetstream.Stream, notes map[string]string) map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, metadataOf(stream))
	maps.Copy(metadata, notes)
	return metadata
}

// annotate adds to the metadata of a stream that has just been looked up.
func annotate(ctx context.Context, c *connection, stream jetstream.Stream, notes map[string]string) error {
	config := stream.CachedInfo().Config
	config.Metadata = withNotes(stream, notes)
	_, err := c.UpdateStream(ctx, config)
	return err
}

// Messages returns how many events of a topic the broker holds.
func (b *Broker) Messages(ctx context.Context, topic topicv1.Topic) (int64, error) {
	stream, err := b.stream(ctx, topic)
	if err != nil {
		return 0, err
	}
	return int64(stream.CachedInfo().State.Msgs), nil
}

// DropShadow deletes the streams of this store's shadow store, with their groups. Nothing may be
// publishing to them. If another store owns the real streams it owns the shadow ones too, so they are left alone.
func (b *Broker) DropShadow(ctx context.Context, shadow topicv1.Namespace) error {
	own, err := b.stream(ctx, parkingTopic)
	if errors.Is(err, ErrForeign) {
		return nil
	} else if err != nil {
		return err
	}
	for _, topic := range streamTopics() {
		stream, err := own.conn.Stream(ctx, shadow.Stream(topic))
		if err == nil && disposable(stream) {
			err = own.conn.DeleteStream(ctx, shadow.Stream(topic))
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return ErrDown.Because(err)
		}
	}
	return nil
}
