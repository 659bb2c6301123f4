package dbproxy

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

// Write asks for a change to one stream.
type Write struct {
	Stream  eventlog.Stream // zero for a write that stores only a receipt or a journal entry
	Request Request
	// LikelyNew is a hint that the stream is not stored yet. A commit of such
	// writes does not look their streams up, unless a unique key then objects.
	LikelyNew bool
	// Recovery lets the write through while the store is read-only, if every write of its call has it.
	Recovery bool
	// MakeChange says what to store, given the shard and the stream as the writes
	// before it left them. Its first entry stands at now.Position+1. The shard waits
	// for it, and it may run more than once, so it must be quick and pure.
	MakeChange func(now Moment, stored Stored) (Change, error)

	outcome *Outcome // where the shard's writer puts it
}

// Moment is the state of a shard in which a write is decided, under the head's lock.
type Moment struct {
	Head
	Admission Admission
}

// Change is what a write stores.
type Change struct {
	Entries []eventlog.Entry
	Texts   eventlog.Texts // by the positions of Entries

	// These three are stored only if there are entries.
	Snapshot   eventlog.Snapshot
	Queues     Requeue
	MinVersion eventlog.ProgramVersion // raises the head's

	// ImportedTotals, if not nil, replace the stream's totals.
	ImportedTotals *Sums
	// Journal, if not nil, is appended to the shard's journal, where it waits to be merged into totals.
	Journal []byte
	// Result is kept in the receipt, for a retry.
	Result []byte
}

// Outcome is how a write ended.
type Outcome struct {
	Result []byte
	// Replayed means that Result is from a receipt, and that whatever MakeChange
	// returned was not stored this time.
	Replayed bool
	Err      error
}

const (
	maxQueued       = 8192 // writes that wait for one shard
	maxCommitWrites = 1024 // a commit takes no more from the queue once it has this many

	commitTimeout = fencePatience + 5*time.Second
)

// The ways in which a write can fail without reaching its shard.
var (
	ErrOverloaded = &fault.Error{
		Code: fault.Unavailable, Reason: "OVERLOADED", RetryAfter: time.Second,
		Message: "too many writes are waiting; try again shortly",
	}
	ErrReadOnly = &fault.Error{
		Code: fault.Unavailable, Reason: "READ_ONLY", RetryAfter: 10 * time.Second,
		Message: "the store is read-only for now; try again later",
	}
	ErrClosed = fault.New(fault.Unavailable, "SHUTTING_DOWN", "the server is shutting down; try again")
)

// pendingCall is the writes of one call, which commit together.
type pendingCall struct {
	ctx      context.Context //nolint:containedctx // It travels with the call through the queue.
	writes   []Write
	outcomes []Outcome
	done     chan struct{}
}

// Write applies writes in order, and returns once they are durable. Each succeeds
// or fails alone. After an Unavailable fault or the end of ctx a write may still
// have been stored, and sending it again with the same Request finds out.
func (s *Shard) Write(ctx context.Context, writes ...Write) []Outcome {
	if s.control.Switches().On(control.ReadOnly) && slices.ContainsFunc(writes, func(w Write) bool { return !w.Recovery }) {
		return failAll(len(writes), ErrReadOnly)
	}
	down, err := s.health.checkUp(ctx)
	if err != nil {
		return failAll(len(writes), err)
	}
	if s.queued.Add(int64(len(writes))) > maxQueued {
		s.queued.Add(-int64(len(writes)))
		s.metrics.shed.Add(float64(len(writes)))
		return failAll(len(writes), ErrOverloaded)
	}
	if len(writes) == 0 {
		return nil
	}
	p := &pendingCall{ctx: ctx, writes: writes, outcomes: make([]Outcome, len(writes)), done: make(chan struct{})}
	s.queue <- p // It has room for maxQueued, and serveWrites takes from it.
	select {
	case <-p.done:
		return p.outcomes
	case <-ctx.Done():
		return failAll(len(writes), ctx.Err())
	case <-down:
		return failAll(len(writes), ErrDown)
	case <-s.stopped:
		return failAll(len(writes), ErrClosed)
	}
}

func failAll(n int, err error) []Outcome {
	outcomes := make([]Outcome, n)
	for i := range outcomes {
		outcomes[i].Err = err
	}
	return outcomes
}

// serveWrites is the shard's writer. Whatever queued up during one commit makes
// the next, so a lone write never waits and a crowd shares one sync.
func (s *Shard) serveWrites(ctx context.Context) {
	defer close(s.stopped)
	for {
		var calls []*pendingCall
		select {
		case p := <-s.queue:
			calls = append(calls, p)
		case <-ctx.Done():
			return
		}
		size := len(calls[0].writes)
		for size < maxCommitWrites && len(s.queue) > 0 {
			p := <-s.queue
			calls, size = append(calls, p), size+len(p.writes)
		}
		s.metrics.queued.Set(float64(s.queued.Add(-int64(size))))

		writes := make([]Write, 0, size)
		for _, p := range calls {
			for i, w := range p.writes {
				w.outcome = &p.outcomes[i]
				if w.outcome.Err = p.ctx.Err(); w.outcome.Err == nil {
					writes = append(writes, w)
				}
			}
		}
		s.commit(ctx, writes)
		for _, p := range calls {
			close(p.done)
		}
	}
}
