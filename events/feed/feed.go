// Package feed reads the topics from the shards' logs: by shard for the relay,
// and across them under one cursor for callers with no broker client.
//
// It keeps nothing for a reader, so a slow one costs the others nothing. A cursor
// that cannot be honoured is an error, and nothing is ever skipped.
package feed

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections"
)

// Now is the cursor text that stands for the present end of a topic.
const Now = "now"

var watchPace = projections.Pace{Poll: 200 * time.Millisecond, Linger: 10 * time.Millisecond}

// Feed serves the topics of a store.
type Feed struct {
	store   *dbproxy.Store
	waiting atomic.Int64
	changed wake.Signal
	changes []atomic.Uint64 // how many each shard has been seen to have
}

// New returns a feed, whose readers are woken while Run runs.
func New(store *dbproxy.Store) *Feed {
	return &Feed{store: store, changes: make([]atomic.Uint64, len(store.Shards()))}
}

// Run watches the shards for all who wait, so that idle readers put no load on them.
func (f *Feed) Run(ctx context.Context, log *slog.Logger) error {
	var shards sync.WaitGroup
	for i, shard := range f.store.Shards() {
		var seen Place
		shards.Go(func() {
			projections.Follow(ctx, shard, watchPace, log.With("follower", "feed"), func(ctx context.Context) (bool, error) {
				if f.waiting.Load() == 0 {
					return false, nil
				}
				head, err := shard.Head(ctx)
				if now := (Place{Mark: head.Mark(head.Position), Totals: head.Sequence}); err == nil && now != seen {
					seen = now
					f.changes[i].Add(1)
					f.changed.Announce()
				}
				return false, err
			})
		})
	}
	shards.Wait()
	return nil
}

// Open returns the cursor that a caller's text stands for. Empty is the beginning.
func (f *Feed) Open(ctx context.Context, topic topicv1.Topic, text string) (c Cursor, err error) {
	shards := f.store.Shards()
	if text != "" && text != Now {
		return ParseCursor(topic, text, len(shards))
	}
	c = Cursor{Topic: topic, Places: make([]Place, len(shards))}
	for i, shard := range shards {
		if text == Now {
			c.Places[i], err = End(ctx, shard)
		} else {
			c.Places[i], err = Since(ctx, shard, topic, 0)
		}
		if err != nil {
			return Cursor{}, err
		}
	}
	return c, nil
}

// Next returns up to limit events and moves the cursor past them. If there are
// none it waits for one, until the wait is over or ctx ends.
func (f *Feed) Next(ctx context.Context, c *Cursor, limit int, wait time.Duration) ([]topicv1.Event, error) {
	done := make([]bool, len(f.changes))
	if wait <= 0 {
		return f.next(ctx, c, limit, done)
	}
	f.waiting.Add(1)
	defer f.waiting.Add(-1)
	over, read := time.After(wait), make([]uint64, len(f.changes))
	for {
		changed := f.changed.Next()
		for i := range read { // Only a shard that has changed is read again.
			now := f.changes[i].Load()
			done[i], read[i] = done[i] && now == read[i], now
		}
		if found, err := f.next(ctx, c, limit, done); err != nil || len(found) > 0 {
			return found, err
		}
		select {
		case <-changed:
		case <-over:
			return nil, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// next gives the shards that are not done a turn each, and more until it finds an event
// or all are at their ends. A shard that fails is an error only once the others have no news.
func (f *Feed) next(ctx context.Context, c *Cursor, limit int, done []bool) (found []topicv1.Event, failure error) {
	left := func(p Place) bool { return !done[p.Shard] }
	for bytes := 0; slices.ContainsFunc(c.Places, left) && len(found) < limit && bytes < pageBytes; {
		place := c.Places[0]
		if left(place) {
			page, err := Read(ctx, f.store.Shards()[place.Shard], c.Topic, place, limit-len(found))
			switch {
			case Lost(err):
				return nil, err
			case err != nil:
				failure = err
			default:
				for _, event := range page.Events {
					found = append(found, event.Event)
				}
				place, bytes = page.Next, bytes+page.bytes
			}
			done[place.Shard] = err != nil || !page.More || len(found) > 0
		}
		c.Places = append(slices.Delete(c.Places, 0, 1), place)
	}
	if len(found) > 0 {
		return found, nil
	}
	return nil, failure
}
