package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

// The metadata by which a stream names its store.
const (
	ownerKey   = "gaojian.store"
	lineageKey = "gaojian.lineage"
	shadowKey  = "gaojian.shadow"  // present if the store is a shadow store
	emptiedKey = "gaojian.emptied" // present if the stream replaced that of an unrelated store

	// nobody owns the streams during a take-over.
	nobody = "nobody"
)

const (
	// A store uses the streams for at most confirmFor after it saw that they were its own.
	confirmFor = time.Second
	// handOver is how long a take-over waits for the previous owner to have stopped.
	handOver = 2 * confirmFor
)

// ErrForeign is the fault for streams that this store must leave alone.
var ErrForeign = fault.New(fault.Precondition, "STREAMS_OF_ANOTHER_STORE",
	"the broker's streams belong to another store, so this one neither publishes there nor counts interactions from there; "+
		"give it a --topic-prefix of its own, or run `gaojian topics take-over` if it replaces the other")

// Store is what the broker must know of the store whose topics it holds.
type Store interface {
	ID() control.StoreID
	Lineage(ctx context.Context) (control.Lineage, error)
	// Groups returns the groups that have read a topic before, on any broker.
	Groups(ctx context.Context, topic topicv1.Topic) ([]topicv1.Group, error)
	// Restored reports whether the store, or one of its shards, has lost history.
	Restored(ctx context.Context) (bool, error)
	// Published reports whether the store can tell that it published the message that has a ResumeHeader.
	Published(ctx context.Context, topic topicv1.Topic, resume string) (bool, error)
	// HasEventsBefore reports whether any shard that answers has an event from before a time.
	HasEventsBefore(ctx context.Context, t time.Time) bool
}

// relation is what the streams' store is to this one, from the nearest to the furthest.
type relation int

const (
	same      relation = iota
	copied             // one was restored from the other, or both from a third
	unrelated          // nothing in the streams is about this store's archives
)

// Outcome is what a take-over did.
type Outcome int

// The outcomes.
const (
	AlreadyOwned Outcome = iota
	// Kept leaves the groups and the uncounted interactions. The events stay until a resync replaces them.
	Kept
	// Emptied leaves nothing of the other store's.
	Emptied
)

// TakeOver makes the streams this store's. If it fails halfway, no store uses them until it is called again.
func (b *Broker) TakeOver(ctx context.Context) (Outcome, error) {
	c, err := b.connected()
	if err != nil {
		return 0, err
	}
	unlock, err := c.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	// A caller that hangs up must not leave the streams to nobody.
	was, err := b.prepare(context.WithoutCancel(ctx), c, true)
	if err != nil {
		return 0, asDown(err)
	}
	return map[relation]Outcome{same: AlreadyOwned, copied: Kept, unrelated: Emptied}[was], nil
}

// confirm fails unless the streams were this store's a moment ago. It is free if that is known.
func (b *Broker) confirm(ctx context.Context) error {
	if at := b.confirmed.Load(); at != nil && time.Since(*at) < confirmFor {
		return nil
	}
	_, err := b.stream(ctx, parkingTopic)
	return err
}

func (b *Broker) owns(stream jetstream.Stream) bool {
	return metadataOf(stream)[ownerKey] == string(b.Store.ID())
}

func metadataOf(stream jetstream.Stream) map[string]string {
	return stream.CachedInfo().Config.Metadata
}

// relationTo judges the streams that exist by the furthest of their owners.
func (b *Broker) relationTo(ctx context.Context, found map[topicv1.Topic]jetstream.Stream, lineage control.Lineage) (relation, error) {
	furthest, named := same, false
	for _, stream := range found {
		switch metadata := metadataOf(stream); {
		case metadata[ownerKey] == "":
			continue
		case b.owns(stream):
		case metadata[lineageKey] == string(lineage):
			furthest = max(furthest, copied)
		default:
			furthest = unrelated
		}
		named = true
	}
	if named || len(found) == 0 {
		return furthest, nil
	}
	return b.relationToUnnamed(ctx, found)
}

// relationToUnnamed judges streams of format 1, which name no store, by what they hold.
func (b *Broker) relationToUnnamed(ctx context.Context, found map[topicv1.Topic]jetstream.Stream) (relation, error) {
	var unanswered error
	holdsEvents, hasGroups, knowsGroup := false, false, false
	for _, d := range topicv1.Catalog() {
		stream := found[d.Topic]
		if stream == nil {
			continue
		}
		if metadataOf(stream)[topicv1.PartitionsKey] != fmt.Sprint(b.Partitions) {
			return unrelated, nil
		}
		for partition := range b.Partitions {
			last, err := lastOn(ctx, stream, b.Names.Partition(d.Topic, partition, "*"))
			if err != nil {
				return 0, err
			}
			if last == nil {
				continue
			}
			ours, err := b.Store.Published(ctx, d.Topic, last.Header.Get(ResumeHeader))
			if ours {
				return same, nil
			}
			holdsEvents, unanswered = true, errors.Join(unanswered, err)
		}
		known, err := b.Store.Groups(ctx, d.Topic)
		if err != nil {
			return 0, err
		}
		groups, err := groupsOf(ctx, stream)
		if err != nil {
			return 0, err
		}
		hasGroups = hasGroups || len(groups) > 0
		knowsGroup = knowsGroup || slices.ContainsFunc(groups, func(g topicv1.Group) bool { return slices.Contains(known, g) })
	}
	switch restored, err := b.Store.Restored(ctx); {
	case err != nil || unanswered != nil:
		return 0, errors.Join(err, unanswered)
	case restored: // Its backup may be older than all that they hold, and emptying them could not be undone.
		return copied, nil
	case holdsEvents, hasGroups && !knowsGroup && b.URL != "":
		return unrelated, nil
	default:
		return same, nil
	}
}

// mayTakeUnasked reports whether another store's streams are this one's to take with no command.
func (b *Broker) mayTakeUnasked(found map[topicv1.Topic]jetstream.Stream, other relation) bool {
	if b.Host == nil {
		// No other store can be using an embedded broker, and taking over from a copy of this store empties nothing.
		return b.URL == "" && other == copied
	}
	for _, stream := range found {
		if !disposable(stream) {
			return false
		}
	}
	return true
}

// disposable reports whether a stream under a shadow store's prefix is not that of a real store.
func disposable(stream jetstream.Stream) bool {
	metadata := metadataOf(stream)
	return metadata[shadowKey] != "" || metadata[ownerKey] == ""
}

// evict takes the streams from their owner, and returns once that has stopped using them.
func (b *Broker) evict(ctx context.Context, c *connection, found map[topicv1.Topic]jetstream.Stream, other relation, lineage control.Lineage) error {
	b.Log.Warn("taking the broker's streams from another store", "prefix", b.Names, "emptying", other == unrelated)
	if b.URL == "" || len(found) == 0 {
		return nil
	}
	// These notes let a second try come to the same judgement.
	note := map[string]string{ownerKey: nobody}
	if other == copied {
		note[lineageKey] = string(lineage)
	}
	if b.Host != nil {
		note[shadowKey] = "true"
	}
	for _, stream := range found {
		if err := annotate(ctx, c, stream, note); err != nil {
			return err
		}
	}
	return retry.Sleep(ctx, handOver)
}
