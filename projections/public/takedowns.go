package public

import (
	"context"
	"errors"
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
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	takedownPage = 4000
	headTimeout  = 2 * time.Second
	pageTimeout  = 10 * time.Second

	// trustFor is how long a takedown can go unnoticed. It exceeds two polls and headTimeout together,
	// so that a shard which stops answering is known to be down before viewers would ask it.
	trustFor = 4 * time.Second
)

var takedownPace = follow.Pace{Poll: 500 * time.Millisecond, Linger: 500 * time.Millisecond}

// takedown is a reason that a log gives to hide an archive. The zero value is none.
type takedown struct {
	version eventlog.Version // at which it last closed; every earlier view is hidden
	unsure  bool             // it may have closed since, which only its shard can tell
	at      eventlog.Mark    // a checkpoint that includes this has the takedown
}

// takedowns are the archives that closed in one shard's log past the served build's
// checkpoint. While the projector keeps up there are none, and only the shard's head is read.
type takedowns struct {
	shard *dbproxy.Shard

	// Only the shard's handler uses these.
	from eventlog.Mark // the checkpoint of the last step
	read eventlog.Mark // how far the checkpoint and the known takedowns go together

	mu       sync.RWMutex
	known    map[idgen.AID]takedown
	head     dbproxy.Head // as last read
	headAt   time.Time    // when it was asked for
	complete time.Time    // every takedown before this time is known; zero for none
	behind   bool         // the log was last seen to have entries that have not been read
	down     bool         // the last read of the head failed
	tooOld   bool         // the shard's last answer was that it needs a newer program
}

// against returns the reason to hide an archive. It is unsure of every archive unless the whole log was read lately,
// or had been when the shard went down. It fails if a newer program may have hidden archives in ways that this one cannot see.
func (t *takedowns) against(aid idgen.AID) (takedown, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.tooOld {
		return takedown{}, dbproxy.ErrProgramTooOld
	}
	found := t.known[aid]
	trusted := time.Since(t.complete) < trustFor || t.down && !t.behind
	found.unsure = found.unsure || !trusted
	return found, nil
}

// vouchesFor reports whether the shard is down, and its log gave no reason to hide any of some views.
func (t *takedowns) vouchesFor(views []viewID) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.down && !t.behind && !t.tooOld && !slices.ContainsFunc(views, func(v viewID) bool { return t.known[v.aid] != takedown{} })
}

// clock returns the present time by the shard's clock, or by this machine's until the shard has answered.
func (t *takedowns) clock() eventlog.Time {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.headAt.IsZero() {
		return eventlog.TimeOf(time.Now())
	}
	return t.head.Now.Add(time.Since(t.headAt))
}

func (t *takedowns) change(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn()
}

func (t *takedowns) readHead(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	asked := time.Now()
	head, err := t.shard.Head(ctx)
	t.change(func() {
		t.down = err != nil
		switch {
		case err == nil:
			t.head, t.headAt, t.tooOld = head, asked, false
		case errors.Is(err, dbproxy.ErrProgramTooOld):
			t.tooOld = true
		}
	})
	return err
}

// idle is the step while there is no checkpoint to go on from.
func (t *takedowns) idle(ctx context.Context) error {
	t.change(func() { t.complete = time.Time{} })
	return t.readHead(ctx)
}

// step goes on from the checkpoint that the cache has reached, while there is room for more takedowns.
func (t *takedowns) step(ctx context.Context, served projections.Checkpoint, room int) (more bool, err error) {
	earlier, earlierAt := t.head, t.headAt
	if served.Full() {
		t.rebase(served.LogOnly())
	}
	if err := t.readHead(ctx); err != nil {
		return false, err
	}
	if served.Era != t.head.Era || !served.Full() {
		// The build has rows from a history that the shard has lost, and no position in the log tells which are wrong.
		t.change(func() { t.complete, t.behind = time.Time{}, true })
		return false, nil
	}
	// If the projector has passed the head that the last step saw, the log need not be read.
	caughtUp := !t.complete.IsZero() && !t.behind
	if caughtUp && t.read.Includes(earlier.Mark(earlier.Position)) && time.Since(earlierAt) < trustFor/2 {
		t.change(func() { t.complete = earlierAt })
		return false, nil
	}
	if len(t.known) >= room {
		t.change(func() { t.behind = true })
		return false, nil
	}
	return t.readLog(ctx)
}

// rebase takes up a new checkpoint, and forgets the takedowns that it includes.
func (t *takedowns) rebase(served eventlog.Mark) {
	wentBack := !served.Includes(t.from) // as when the C side's database is restored
	if wentBack || served.Includes(t.read) {
		t.read = served
	}
	if served != t.from {
		t.change(func() {
			maps.DeleteFunc(t.known, func(_ idgen.AID, known takedown) bool { return served.Includes(known.at) })
			if wentBack {
				t.complete = time.Time{}
			}
		})
	}
	t.from = served
}

func (t *takedowns) readLog(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page, head, err := follow.ReadLog(ctx, t.shard, t.read, takedownPage)
	if err != nil {
		t.change(func() { t.behind = true })
		return false, err
	}
	for aid, entry := range page.Archives() {
		closed, err := closes(entry)
		// A repair may have closed the snapshot, and so may an entry that cannot be read.
		unsure := err != nil || entry.Type == eventlog.TypeRepair
		if !closed && !unsure {
			continue
		}
		known := t.known[aid]
		known.at, known.unsure = head.Mark(entry.Position), known.unsure || unsure
		if closed {
			known.version = entry.Version
		}
		t.change(func() { t.known[aid] = known })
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

// closes reports whether an archive's entry takes it from viewers.
func closes(entry eventlog.Entry) (bool, error) {
	if entry.Type != eventlog.TypeChange {
		return false, nil
	}
	event, err := storedpb.EventOf(entry)
	return err == nil && event.GetShownBefore() != 0 && archive.StateOf(event.GetAfter()).Shown() == 0, err
}
