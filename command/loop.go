package command

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/replymem"
)

// Write is a command for one stream of any kind.
type Write[ID ~int64, S decider.State] struct {
	Call
	ID ID
	// Request makes the write take effect once: see Call.RequestOn.
	Request dbproxy.Request
	// Decide returns the command's events or its refusal. It runs under the head's lock, and may run more than once.
	Decide func(before S, now dbproxy.Moment, totals dbproxy.Totals) (decider.Decision[S], error)

	// LikelyNew is a hint that the stream is not stored yet, which saves looking it up.
	LikelyNew bool
	// LargeReply means that the reply holds the stream's texts. If there is no memory for that,
	// the write is refused before anything is decoded or stored, so the caller may wait and try again.
	LargeReply bool
	// Trim, if not nil, drops from the outcome's state what the caller has no use for.
	Trim func(S) S
}

// Outcome is how a write ended. If Err is set, nothing else is.
type Outcome[S decider.State] struct {
	State   S
	Counts  dbproxy.Sums
	Mark    eventlog.Mark // a read model that has reached it shows this state
	Leases  []eventlog.Version
	Created bool
	Changed bool            // false if there was nothing to change, or the reply is from a receipt
	Queues  dbproxy.Requeue // what the change did to them
	Err     error
}

// Run is the write loop. It loads each write's stream, decides, and appends, in order and in one commit of the shard.
// The shard's writer calls makeChange for each, once it has locked the head.
func Run[ID ~int64, S decider.State](ctx context.Context, shard *dbproxy.Shard, kind decider.Kind[ID, S], writes ...Write[ID, S]) []Outcome[S] {
	// The shard's writer fills these in, and may go on doing so for a call that has given up.
	decided := make([]Outcome[S], len(writes))
	queued := make([]dbproxy.Write, len(writes))
	for i := range writes {
		w := &writes[i]
		queued[i] = dbproxy.Write{
			Stream: kind.Stream(w.ID), Request: w.Request, LikelyNew: w.LikelyNew, Recovery: w.Origin == eventlog.OriginRecovery,
			MakeChange: func(now dbproxy.Moment, stored dbproxy.Stored) (change dbproxy.Change, err error) {
				change, decided[i], err = w.makeChange(ctx, kind, now, stored)
				return change, err
			},
		}
	}
	outcomes := make([]Outcome[S], len(writes))
	for i, written := range shard.Write(ctx, queued...) {
		err := written.Err
		switch {
		case err != nil:
		case written.Replayed:
			outcomes[i], err = replay(ctx, shard, kind, written.Result)
		default:
			outcomes[i] = decided[i]
		}
		if err != nil {
			outcomes[i] = Outcome[S]{Err: err}
		}
	}
	return outcomes
}

// makeChange loads the stream and calls Decide. It returns what the write stores, and its outcome if that commits.
func (w *Write[ID, S]) makeChange(ctx context.Context, kind decider.Kind[ID, S], now dbproxy.Moment, stored dbproxy.Stored) (change dbproxy.Change, outcome Outcome[S], err error) {
	if w.LargeReply {
		if err := replymem.Reserve(ctx, stored.Bytes()); err != nil {
			return change, outcome, err
		}
	}
	before, err := kind.Load(w.ID, stored.Snapshot, stored.Texts)
	if err != nil {
		return change, outcome, err
	}
	queuedBefore := before.Queues()
	decision, err := w.Decide(before, now, stored.Totals)
	if err != nil {
		return change, outcome, err
	}
	outcome = Outcome[S]{
		State: decision.State, Counts: stored.Totals.Counts, Mark: now.Mark(stored.Position), Leases: decision.Leases,
		Created: !stored.Exists(), Changed: len(decision.Events) > 0,
	}
	if w.Trim != nil {
		outcome.State = w.Trim(outcome.State)
	}
	recounts := decision.Totals != nil && *decision.Totals != stored.Totals.Counts
	if recounts {
		outcome.Counts, outcome.Changed = *decision.Totals, true
	}
	if w.DryRun {
		return change, outcome, nil
	}

	if change, err = w.encode(kind.Stream(w.ID), now.Head, decision); err != nil {
		return change, outcome, err
	}
	change.Queues.From = queuedBefore
	outcome.Queues = change.Queues
	if n := len(change.Entries); n > 0 {
		outcome.Mark.Position = change.Entries[n-1].Position
	}
	if recounts {
		change.ImportedTotals, outcome.Mark.Sequence = decision.Totals, now.NextSequence()
	} else if decision.Totals != nil {
		outcome.Mark.Sequence = stored.Totals.Sequence // An earlier try may have set them.
	}
	if w.Request != (dbproxy.Request{}) {
		change.Result, err = encodeReceipt(w.ID, outcome, change.Snapshot)
	}
	return change, outcome, err
}

// encode turns a decision into rows. Its entries take the positions after the head's.
func (w *Write[ID, S]) encode(stream eventlog.Stream, head dbproxy.Head, decision decider.Decision[S]) (change dbproxy.Change, err error) {
	change = dbproxy.Change{Texts: make(eventlog.Texts, 1), Queues: dbproxy.Requeue{To: decision.State.Queues()}, MinVersion: decision.MinVersion}
	entry := eventlog.Entry{Position: head.Position, Stream: stream, Time: head.Now, Actor: w.Actor, Origin: w.Origin, Trace: cmp.Or(w.Trace, decision.Trace)}
	for _, event := range decision.Events {
		entry.Position++
		entry.Type, entry.Version = event.Type, event.Version
		if entry.Payload, err = proto.Marshal(event.Payload); err != nil {
			return change, err
		}
		change.Entries = append(change.Entries, entry)
		if event.Text != nil {
			change.Texts[entry.Position] = event.Text
		}
	}
	if len(decision.Events) > 0 && decision.State.Erased() {
		entry.Position++
		entry.Type, entry.Payload = eventlog.TypePurge, []byte{}
		change.Entries = append(change.Entries, entry)
	}
	change.Snapshot, err = decision.State.Snapshot().Encode()
	return change, err
}
