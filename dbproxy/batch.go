package dbproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// A small edit of a large stream reads and makes a large text, so only trying shows
// how large a batch is. One that reads or stores more than this is split.
const maxBatchBytes = 32 << 20

var (
	errSplit       = errors.New("the batch must be stored in parts")
	errNeedsLookup = errors.New("an outcome assumes that a stream is absent, and no insert would check that")
)

// pendingWrite is a write, and where its outcome goes.
type pendingWrite struct {
	*Write
	outcome *Outcome
}

// batch is one attempt to store some writes in one transaction.
type batch struct {
	shard  *Shard
	writes []pendingWrite
	assume assumption

	// What was read, and then changed by each write in turn.
	moment   Moment
	receipts map[Hash]receipt
	streams  map[eventlog.Stream]*Stored
	texts    eventlog.Texts

	// What is yet to be stored, beside the streams.
	entries     []eventlog.Entry
	requeued    map[eventlog.Stream]Requeue
	newReceipts []receipt
	journal     []JournalEntry
	bytes       int
}

// assumption is what a batch takes to be new, without looking it up. Inserting its rows checks that, through their unique keys.
type assumption struct{ newRequests, newStreams bool }

// commitTogether stores writes in one transaction. Retries are rare, so it first assumes that the requests
// are new, and the streams too if all are likely to be. If that is wrong, it starts again and looks everything up.
func (s *Shard) commitTogether(ctx context.Context, writes []pendingWrite) error {
	allLikelyNew := !slices.ContainsFunc(writes, func(w pendingWrite) bool { return w.Stream.ID != 0 && !w.LikelyNew })
	if err := s.commitBatch(ctx, writes, assumption{newRequests: true, newStreams: allLikelyNew}); !wasNotNew(err) {
		return err
	}
	return s.commitBatch(ctx, writes, assumption{})
}

// wasNotNew reports whether err says only that a batch must look its rows up.
func wasNotNew(err error) bool {
	return errors.Is(err, sqldb.ErrDuplicate) || errors.Is(err, errNeedsLookup)
}

// commitBatch locks the head, reads what the writes need, decides them, and stores the changes.
func (s *Shard) commitBatch(ctx context.Context, writes []pendingWrite, assume assumption) error {
	var b *batch
	load := func() []sqldb.Query {
		b = newBatch(s, writes, assume)
		return b.queries()
	}
	return s.Transact(ctx, load, func(tx *Tx) error {
		if err := b.readTexts(ctx, tx); err != nil {
			return err
		}
		if err := b.decideAll(tx.head); err != nil {
			return err
		}
		if err := b.lookUpRefused(ctx, tx); err != nil {
			return err
		}
		return b.store(ctx, tx)
	})
}

func newBatch(shard *Shard, writes []pendingWrite, assume assumption) *batch {
	n := len(writes)
	b := &batch{
		shard: shard, writes: writes, assume: assume,
		receipts: map[Hash]receipt{}, streams: make(map[eventlog.Stream]*Stored, n), texts: make(eventlog.Texts, n),
		entries: make([]eventlog.Entry, 0, n), requeued: make(map[eventlog.Stream]Requeue, n),
	}
	absent := make([]Stored, n)
	for i, w := range writes {
		b.streams[w.Stream] = &absent[i]
	}
	return b
}

// queries returns the reads that go to the database together with the head's lock.
func (b *batch) queries() []sqldb.Query {
	queries := []sqldb.Query{selectAdmission(b.shard.number, &b.moment.Admission)}
	if !b.assume.newRequests {
		queries = append(queries, b.shard.selectReceipts(b.receipts, requestKeys(b.writes)))
	}
	if b.assume.newStreams {
		return queries
	}
	var ids []eventlog.StreamID
	for stream := range b.streams {
		if stream.ID != 0 {
			ids = append(ids, stream.ID)
		}
	}
	keep := func(stream eventlog.Stream, stored Stored) {
		if wanted := b.streams[stream]; wanted != nil { // A stream of another kind may share an id.
			*wanted = stored
		}
	}
	return append(queries, b.shard.selectStored(keep, "s.aid IN ?", sqldb.List(ids)))
}

func requestKeys(writes []pendingWrite) (keys [][]byte) {
	for _, w := range writes {
		if w.Request != (Request{}) {
			keys = append(keys, w.Request.Key[:])
		}
	}
	return keys
}

func (b *batch) readTexts(ctx context.Context, tx *Tx) error {
	var refs []eventlog.Position
	size := 0
	for _, stored := range b.streams {
		stored.Texts = b.texts
		refs, size = append(refs, stored.Refs...), size+stored.textBytes
	}
	if size > maxBatchBytes && len(b.writes) > 1 {
		return errSplit
	}
	return tx.Read(ctx, b.shard.selectTexts(b.texts, refs))
}

// decideAll gives each write its outcome, starting from the locked head.
func (b *batch) decideAll(locked Head) error {
	b.moment.Head = locked
	for _, w := range b.writes {
		if stored := b.streams[w.Stream]; stored.Position > locked.Position && stored.lacking() != nil && len(b.writes) > 1 {
			return errSplit // An earlier write made the snapshot name a text that was not read.
		}
		*w.outcome = b.decide(w.Write)
		if b.assume.newStreams && w.Stream.ID != 0 && !b.streams[w.Stream].Exists() {
			return errNeedsLookup
		}
		if b.bytes > maxBatchBytes && len(b.writes) > 1 {
			return errSplit
		}
	}
	return nil
}

// lookUpRefused answers from their receipts the refused writes that were retries after all.
// A refused write inserts no receipt, so no unique key would show that.
func (b *batch) lookUpRefused(ctx context.Context, tx *Tx) error {
	if !b.assume.newRequests {
		return nil
	}
	refused := slices.DeleteFunc(slices.Clone(b.writes), func(w pendingWrite) bool { return w.outcome.Err == nil })
	stored := map[Hash]receipt{}
	if err := tx.Read(ctx, b.shard.selectReceipts(stored, requestKeys(refused))); err != nil {
		return err
	}
	for _, w := range refused {
		if r, seen := stored[w.Request.Key]; seen && w.Request != (Request{}) {
			*w.outcome = r.answer(w.Request)
		}
	}
	return nil
}

// decide answers a write from its receipt, or else decides it and adds its change to the batch.
func (b *batch) decide(w *Write) Outcome {
	remembered := w.Request != Request{}
	if r, seen := b.receipts[w.Request.Key]; seen && remembered {
		return r.answer(w.Request)
	}
	head, stored := &b.moment.Head, b.streams[w.Stream]
	change, err := b.ask(w, *stored)
	if err != nil {
		return Outcome{Err: err}
	}
	if n := len(change.Entries); n > 0 {
		head.Position += eventlog.Position(n)
		head.MinVersion = max(head.MinVersion, change.MinVersion)
		stored.Position, stored.Snapshot = head.Position, change.Snapshot
		b.entries = append(b.entries, change.Entries...)
		if earlier, changed := b.requeued[w.Stream]; changed {
			change.Queues.From = earlier.From
		}
		b.requeued[w.Stream] = change.Queues
		b.bytes += len(change.Snapshot.Run)
		for position, text := range change.Texts {
			b.texts[position] = text
			b.bytes += len(text)
		}
	}
	if change.ImportedCounts != nil {
		stored.Totals = Totals{Counts: *change.ImportedCounts, Imported: true, Sequence: head.takeSequence(), Changed: head.Now}
	}
	if change.Journal != nil {
		b.journal = append(b.journal, JournalEntry{Sequence: head.takeSequence(), Deltas: change.Journal})
	}
	if remembered {
		r := receipt{Request: w.Request, sequence: head.takeSequence(), result: change.Result}
		b.receipts[r.Key], b.newReceipts = r, append(b.newReceipts, r)
	}
	return Outcome{Result: change.Result}
}

// ask calls Decide. A panic or a malformed change fails only that write, and never reaches the log.
func (b *batch) ask(w *Write, stored Stored) (change Change, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("deciding for the stream %+v panicked: %v\n%s", w.Stream, p, debug.Stack())
		}
	}()
	change, err = w.Decide(b.moment, stored)
	switch {
	case err != nil:
		return change, err
	case len(change.Entries) > 0 && w.Stream.Shard(b.shard.control.Shards()) != b.moment.Shard:
		return change, fmt.Errorf("the stream %+v does not belong on shard %d", w.Stream, b.moment.Shard)
	case change.ImportedCounts != nil && w.Stream.Kind != KindWithTotals:
		return change, fmt.Errorf("the stream %+v is of a kind that has no totals", w.Stream)
	}
	for i, e := range change.Entries {
		if want := b.moment.Position + eventlog.Position(i+1); e.Position != want || e.Stream != w.Stream {
			return change, fmt.Errorf("an entry of %+v at position %d was decided for %+v at %d", e.Stream, e.Position, w.Stream, want)
		}
	}
	return change, nil
}

// store queues the rows table by table, so that each table takes one statement.
func (b *batch) store(ctx context.Context, tx *Tx) error {
	locked := tx.head
	tx.head, tx.entries, tx.texts = b.moment.Head, b.entries, b.texts
	for _, e := range b.entries {
		tx.putEntry(e)
	}
	for _, e := range b.entries {
		if text, ok := b.texts[e.Position]; ok {
			tx.Insert(textsTable, locked.Shard, e.Position, text)
		}
	}
	streams := slices.SortedFunc(maps.Keys(b.streams), eventlog.Stream.Compare)
	for _, stream := range streams {
		if stored := b.streams[stream]; stored.Position > locked.Position {
			tx.putSnapshot(stream, stored, b.assume.newStreams)
		}
	}
	tx.putQueues(streams, b.requeued)
	for _, stream := range streams {
		if totals := b.streams[stream].Totals; totals.Sequence > locked.Sequence {
			tx.putTotals(stream.ID, totals)
		}
	}
	for _, entry := range b.journal {
		tx.Insert(journalTable, locked.Shard, entry.Sequence, entry.Deltas)
	}
	for _, r := range b.newReceipts {
		tx.putReceipt(r)
	}
	for _, e := range b.entries {
		if e.Type == eventlog.TypePurge {
			if err := eraseTexts(ctx, tx.Tx, locked.Shard, e.Stream); err != nil {
				return err
			}
		}
	}
	return nil
}
