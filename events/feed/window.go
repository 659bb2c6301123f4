package feed

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	// A window keeps at most so many pages, which together have at most pageBytes.
	windowPages = 256
	// windowEvents is the most that one step adds to a window. If the shard has more, the window starts anew.
	windowEvents = 1000
	// A window that has not been refreshed for this long is not used, so a shard that hangs holds no reader up for longer.
	windowLife = time.Second
)

var sharedPace = follow.Pace{Poll: 200 * time.Millisecond, Linger: 10 * time.Millisecond}

// window is the latest pages of one topic on one shard, as one read of the shard
// found them for all the readers who wait. It is never changed, only replaced.
//
// A reader uses a window only if it was refreshed after that reader asked, and a refresh that finds a purge drops the earlier
// pages. So a reader gets what a read of its own would give: every change from before it asked, and no text that was purged by then.
type window struct {
	refreshed time.Time       // when the refresh began
	marks     []eventlog.Mark // pages[i] leads from marks[i] to marks[i+1]
	pages     []Page
}

func (w *window) end() eventlog.Mark { return w.marks[len(w.marks)-1] }

func (w *window) usable() bool { return w != nil && time.Since(w.refreshed) < windowLife }

// after joins as many of the pages that follow a mark as come to at most limit
// events. It reports false if no page starts at the mark, or the first has too many.
func (w *window) after(from eventlog.Mark, limit int) (joined Page, ok bool) {
	first := slices.Index(w.marks, from)
	if first < 0 {
		return Page{}, false
	}
	joined.Next = from
	for _, page := range w.pages[first:] {
		if len(joined.Events)+len(page.Events) > limit {
			joined.More = true
			return joined, joined.Next != from
		}
		joined.Events, joined.bytes, joined.Next = append(joined.Events, page.Events...), joined.bytes+page.bytes, page.Next
	}
	return joined, true
}

// with returns a window that also has the next page, and lacks the pages that it may no longer keep.
func (w *window) with(next Page) *window {
	marks, pages := slices.Concat(w.marks, []eventlog.Mark{next.Next}), slices.Concat(w.pages, []Page{next})
	most := windowPages
	if len(next.Erased) > 0 {
		most = 1
	}
	first, bytes := len(pages), 0
	for first > 0 && len(pages)-first < most && bytes+pages[first-1].bytes <= pageBytes {
		first--
		bytes += pages[first].bytes
	}
	clear(pages[:first]) // so that their texts do not stay in memory
	return &window{marks: marks[first:], pages: pages[first:]}
}

// sharedTopic is what the waiting readers of one topic share.
type sharedTopic struct {
	topic   topicv1.Topic
	waiting atomic.Int64
	asked   wake.Signal // a reader has begun to wait, and needs every window refreshed
	changed wake.Signal // some window has a new end
	shards  dbproxy.PerShard[sharedShard]
}

type sharedShard struct {
	window    atomic.Pointer[window] // nil while nobody waits, or the shard fails
	refreshed wake.Signal
}

// start returns the handler that keeps a shard's window while any reader waits.
func (t *sharedTopic) start(shard *dbproxy.Shard) follow.Handler {
	s := t.shards.Of(shard.Number())
	return func(ctx context.Context) (more bool, err error) {
		before := s.window.Load()
		if !before.usable() {
			before = nil
		}
		now := before
		if t.waiting.Load() > 0 {
			began := time.Now()
			if now, err = t.refresh(ctx, shard, before); err == nil {
				now.refreshed = began
			}
		}
		s.window.Store(now)
		s.refreshed.Announce()
		if now != nil && (before == nil || now.end() != before.end()) {
			t.changed.Announce()
		}
		return false, err
	}
}

// refresh returns a new window that reaches the shard's head, and goes on from an earlier one if it can.
func (t *sharedTopic) refresh(ctx context.Context, shard *dbproxy.Shard, earlier *window) (*window, error) {
	if earlier != nil {
		head, err := shard.Head(ctx)
		if err != nil {
			return nil, err
		}
		end := forTopic(t.topic, head.End())
		if earlier.end().Era == end.Era && earlier.end().Includes(end) {
			return &window{marks: earlier.marks, pages: earlier.pages}, nil
		}
		// If this read fails, the readers are left outside the new window, and each meets the failure in a read of its own.
		if page, err := Read(ctx, shard, t.topic, earlier.end(), windowEvents); err == nil && page.Next.Includes(end) {
			page.Entries = nil // Only the relay needs them.
			return earlier.with(page), nil
		}
	}
	end, err := follow.End(ctx, shard)
	if err != nil {
		return nil, err
	}
	return &window{marks: []eventlog.Mark{forTopic(t.topic, end)}}, nil
}

// read is Read for a reader who began to wait at a time. It runs no query if the reader has kept up.
func (t *sharedTopic) read(ctx context.Context, shard *dbproxy.Shard, from eventlog.Mark, limit int, asked time.Time) (Page, error) {
	w := t.shards.Of(from.Shard).await(ctx, from, asked)
	if w == nil || !w.end().Includes(from) || w.end().Era != from.Era {
		return Read(ctx, shard, t.topic, from, limit)
	}
	if page, ok := w.after(from, limit); ok {
		return page, nil
	}
	// The reader is between two of the window's marks. It stops at the last, so that it can share from there on.
	return readThrough(ctx, shard, t.topic, from, w.end(), limit)
}

// await returns the window once it has been refreshed after a time, or nil if there is none that reaches back to a mark.
func (s *sharedShard) await(ctx context.Context, from eventlog.Mark, asked time.Time) *window {
	for ctx.Err() == nil {
		refreshed := s.refreshed.Next()
		w := s.window.Load()
		if !w.usable() || !from.Includes(w.marks[0]) {
			return nil
		}
		if w.refreshed.After(asked) {
			return w
		}
		follow.Pause(ctx, windowLife-time.Since(w.refreshed), refreshed)
	}
	return nil
}
