package public

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

const (
	tailPage    = 4000
	headTimeout = 2 * time.Second
	pageTimeout = 10 * time.Second
	// trustFor is how long a takedown can go unnoticed. It exceeds two of a tail's pauses and headTimeout
	// together, so that a shard which stops answering is known to be down before viewers would ask it.
	trustFor = 4 * time.Second
)

var tailPace = projections.Pace{Poll: 500 * time.Millisecond, Linger: 500 * time.Millisecond}

// takedown is what a log has against an archive. The zero value is nothing.
type takedown struct {
	version eventlog.Version // at which it last closed; every earlier view is hidden
	unsure  bool             // it may have closed since, which only its shard can tell
	at      eventlog.Mark    // a checkpoint that includes this has the takedown
}

// tail reads one shard's log past the served build's checkpoint, and remembers what closed there.
// While the projector keeps up, it reads only the shard's head.
type tail struct {
	shard *dbproxy.Shard
	room  int // for takedowns

	// Only the tail's own goroutine uses these.
	from eventlog.Mark // the checkpoint of the last step
	read eventlog.Mark // how far the checkpoint and takedowns go together

	mu        sync.RWMutex
	takedowns map[idgen.AID]takedown
	head      dbproxy.Head // as last read
	headAt    time.Time    // when it was asked for
	complete  time.Time    // every takedown before this time is known; zero for none
	behind    bool         // the log was last seen to have entries that the tail has not read
	down      bool         // the last read of the head failed
}

func newTail(shard *dbproxy.Shard, room int) *tail {
	return &tail{shard: shard, room: room, takedowns: map[idgen.AID]takedown{}}
}

// against returns what the tail has against an archive. It is unsure of every archive unless it
// has lately read the whole log, or had read all that it knew of when the shard went down.
func (t *tail) against(aid idgen.AID) takedown {
	t.mu.RLock()
	defer t.mu.RUnlock()
	found := t.takedowns[aid]
	trusted := time.Since(t.complete) < trustFor || t.down && !t.behind
	found.unsure = found.unsure || !trusted
	return found
}

// vouchesFor reports whether the shard is down, and the tail has nothing against some of its archives.
func (t *tail) vouchesFor(views []viewID) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.down && !t.behind && !slices.ContainsFunc(views, func(v viewID) bool { return t.takedowns[v.aid] != takedown{} })
}

// clock returns the present time by the shard's clock, or by this machine's until the shard has answered.
func (t *tail) clock() eventlog.Time {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.headAt.IsZero() {
		return eventlog.TimeOf(time.Now())
	}
	return t.head.Now.Add(time.Since(t.headAt))
}

func (t *tail) change(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn()
}

func (t *tail) readHead(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	asked := time.Now()
	head, err := t.shard.Head(ctx)
	t.change(func() {
		t.down = err != nil
		if err == nil {
			t.head, t.headAt = head, asked
		}
	})
	return err
}

// rest is the step while there is no checkpoint to go on from.
func (t *tail) rest(ctx context.Context) error {
	t.change(func() { t.complete = time.Time{} })
	return t.readHead(ctx)
}

// step goes on from the checkpoint that the cache has reached, and reports whether there is more to read at once.
func (t *tail) step(ctx context.Context, served projections.Checkpoint) (more bool, err error) {
	earlier, earlierAt := t.head, t.headAt
	t.rebase(served)
	if err := t.readHead(ctx); err != nil {
		return false, err
	}
	if served.Era != t.head.Era || !served.Full() {
		// The build has rows from a history that the shard has lost, and no position in the log tells which are wrong.
		t.change(func() { t.complete, t.behind = time.Time{}, true })
		return false, nil
	}
	level := !t.complete.IsZero() && !t.behind
	if level && t.read.Includes(earlier.Mark(earlier.Position)) && time.Since(earlierAt) < trustFor/2 {
		t.change(func() { t.complete = earlierAt })
		return false, nil
	}
	if len(t.takedowns) >= t.room {
		t.change(func() { t.behind = true })
		return false, nil
	}
	return t.readLog(ctx)
}

// rebase takes up a new checkpoint, and forgets the takedowns that it includes.
func (t *tail) rebase(served projections.Checkpoint) {
	if !served.Full() {
		return
	}
	wentBack := !served.Includes(t.from) // as when the C side's database is restored
	if wentBack || served.Includes(t.read) {
		t.read = served.Mark
	}
	if served.Mark != t.from {
		t.change(func() {
			maps.DeleteFunc(t.takedowns, func(_ idgen.AID, known takedown) bool { return served.Includes(known.at) })
			if wentBack {
				t.complete = time.Time{}
			}
		})
	}
	t.from = served.Mark
}

func (t *tail) readLog(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page, err := projections.ReadLog(ctx, t.shard, t.read, tailPage)
	if err != nil {
		t.change(func() { t.behind = true })
		return false, err
	}
	for _, entry := range page.Entries {
		closed, err := closes(entry)
		// A repair may have closed the snapshot, and so may an entry that cannot be read.
		unsure := err != nil || entry.Type == eventlog.TypeRepair
		if !closed && !unsure {
			continue
		}
		known := t.takedowns[archive.AIDOf(entry)]
		known.at, known.unsure = page.Head.Mark(entry.Position), known.unsure || unsure
		if closed {
			known.version = entry.Version
		}
		t.change(func() { t.takedowns[archive.AIDOf(entry)] = known })
	}
	t.read = page.Next
	t.change(func() {
		t.behind = t.read.Position < t.head.Position
		if !t.behind {
			t.complete = t.headAt
		}
	})
	return t.behind && len(page.Entries) > 0, nil
}

// closes reports whether an entry takes its archive from viewers.
func closes(entry eventlog.Entry) (bool, error) {
	if archive.AIDOf(entry) == 0 || entry.Type != eventlog.TypeChange {
		return false, nil
	}
	event, err := storedpb.EventOf(entry)
	return err == nil && event.GetShownBefore() != 0 && archive.StateOf(event.GetAfter()).Shown() == 0, err
}
