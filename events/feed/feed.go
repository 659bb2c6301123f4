// Package feed reads the topics from the shards' logs: by shard for the relay,
// and across them under one cursor for callers with no broker client.
//
// It keeps nothing for a reader, so a slow one costs the others nothing. Readers who wait for news share
// one read of each shard (see window). A cursor that cannot be honoured is an error, and nothing is ever skipped.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// Now is the cursor text that stands for the present end of a topic.
const Now = "now"

// Feed serves the topics of a store.
type Feed struct {
	store  *dbproxy.Store
	topics map[topicv1.Topic]*sharedTopic
}

// New returns a feed, whose waiting readers are woken while Run runs.
func New(store *dbproxy.Store) *Feed {
	f := &Feed{store: store, topics: map[topicv1.Topic]*sharedTopic{}}
	for _, d := range topicv1.Catalog() {
		f.topics[d.Topic] = &sharedTopic{topic: d.Topic}
	}
	return f
}

// Run follows the shards for all readers who wait, until ctx ends.
func (f *Feed) Run(ctx context.Context, log *slog.Logger) error {
	var topics errgroup.Group
	for topic, shared := range f.topics {
		follower := &follow.Follower{Doing: "watching " + string(topic), Store: f.store, Pace: sharedPace, Log: log, Hurry: &shared.asked, Start: shared.start}
		topics.Go(func() error { return follower.Run(ctx) })
	}
	return topics.Wait()
}

// Reader is how far one caller has read a topic.
type Reader struct {
	Topic  topicv1.Topic
	Cursor eventlog.Cursor // has the shards in the order in which they take their turns
}

// Open returns the reader that a caller's cursor text stands for. Empty is the beginning.
func (f *Feed) Open(ctx context.Context, topic topicv1.Topic, text string) (r Reader, err error) {
	r.Topic = topic
	if text != "" && text != Now {
		r.Cursor, err = ParseCursor(topic, text, len(f.store.Shards()))
		return r, err
	}
	r.Cursor, err = dbproxy.Gather(f.store, func(shard *dbproxy.Shard) ([]eventlog.Mark, error) {
		if text == Now {
			end, err := follow.End(ctx, shard)
			return []eventlog.Mark{forTopic(topic, end)}, err
		}
		start, err := Since(ctx, shard, topic, 0)
		return []eventlog.Mark{start}, err
	})
	return r, err
}

// Next returns up to limit events and moves the reader past them. If there are
// none it waits for one, until the wait is over or ctx ends. The events must not be changed.
func (f *Feed) Next(ctx context.Context, r *Reader, limit int, wait time.Duration) ([]topicv1.Event, error) {
	if wait <= 0 {
		return r.takeTurns(limit, func(from eventlog.Mark, limit int) (Page, error) {
			return Read(ctx, f.store.Shards()[from.Shard], r.Topic, from, limit)
		})
	}
	shared, asked, over := f.topics[r.Topic], time.Now(), time.After(wait)
	shared.waiting.Add(1)
	defer shared.waiting.Add(-1)
	shared.asked.Announce()
	for {
		changed := shared.changed.Next()
		found, err := r.takeTurns(limit, func(from eventlog.Mark, limit int) (Page, error) {
			return shared.read(ctx, f.store.Shards()[from.Shard], from, limit, asked)
		})
		if err != nil && ctx.Err() != nil && !follow.Lost(err) {
			return nil, nil // The wait ended during a read, which moved the reader past no event.
		} else if err != nil || len(found) > 0 {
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

// takeTurns reads a page of each shard, and more pages until it finds an event or all shards
// are at their ends. A shard that fails is an error only once the others have no news.
func (r *Reader) takeTurns(limit int, read func(from eventlog.Mark, limit int) (Page, error)) (found []topicv1.Event, failure error) {
	done := make(map[idgen.Shard]bool, len(r.Cursor))
	for bytes := 0; len(done) < len(r.Cursor) && len(found) < limit && bytes < pageBytes; {
		mark := r.Cursor[0]
		if !done[mark.Shard] {
			page, err := read(mark, limit-len(found))
			switch {
			case follow.Lost(err):
				return nil, err
			case err != nil:
				// A second site stops serving when it hears this error, so another shard's must not hide it.
				if !errors.Is(failure, dbproxy.ErrProgramTooOld) {
					failure = err
				}
			default:
				for _, event := range page.Events {
					found = append(found, event.Event)
				}
				mark, bytes = page.Next, bytes+page.bytes
			}
			if err != nil || !page.More || len(found) > 0 {
				done[mark.Shard] = true
			}
		}
		r.Cursor = append(slices.Delete(r.Cursor, 0, 1), mark)
	}
	if len(found) > 0 {
		return found, nil
	}
	return nil, failure
}
