package dbproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// A small edit of a large archive makes a large text, so only deciding shows how
// much a batch stores. One that passes this size is split.
const maxBatchBytes = 32 << 20

var errBatchTooLarge = errors.New("the batch is too large")

type job struct {
	*Write
	outcome *Outcome
}

// batch is the writes of one transaction.
type batch struct {
	shard *Shard
	jobs  []job
	// unread takes every archive and request to be new. Inserting their rows proves it.
	unread bool
	attempt
}

// attempt is what one try at a batch has read and has yet to store.
type attempt struct {
	mastery  Mastery
	receipts map[Hash]receipt
	records  map[idgen.AID]*Record
	texts    events.Texts

	entries     []events.Entry
	requeued    map[idgen.AID]Requeue
	newReceipts []receipt
	journal     []JournalEntry
	bytes       int
}

// JournalEntry is a Change.Journal that waits to be merged.
type JournalEntry struct {
	Sequence Sequence
	Deltas   []byte
}

// load starts an attempt, and returns the queries for what its writes need.
func (b *batch) load() []sqldb.Query {
	b.attempt = attempt{
		receipts: map[Hash]receipt{}, records: make(map[idgen.AID]*Record, len(b.jobs)), texts: events.Texts{},
		requeued: make(map[idgen.AID]Requeue, len(b.jobs)),
	}
	keys, aids := make([][]byte, 0, len(b.jobs)), make([]idgen.AID, 0, len(b.jobs))
	for _, j := range b.jobs {
		if j.Request != (Request{}) {
			keys = append(keys, j.Request.Key[:])
		}
		if b.records[j.AID] == nil {
			b.records[j.AID] = &Record{AID: j.AID}
			if j.AID != 0 {
				aids = append(aids, j.AID)
			}
		}
	}
	mastery := b.shard.selectMastery(&b.mastery)
	if b.unread {
		return []sqldb.Query{mastery}
	}
	return []sqldb.Query{
		mastery,
		b.shard.selectReceipts(b.receipts, keys),
		b.shard.selectRecords(func(r Record) { *b.records[r.AID] = r }, "s.aid IN ?", sqldb.List(aids)),
	}
}

func (b *batch) apply(ctx context.Context, t *txn) error {
	var refs []events.Position
	for _, r := range b.records {
		r.Texts, r.Mastery, refs = b.texts, b.mastery, append(refs, r.Refs...)
	}
	if err := t.Read(ctx, b.shard.selectTexts(b.texts, refs)); err != nil {
		return err
	}
	before := t.head
	for _, j := range b.jobs {
		*j.outcome = b.decide(&t.head, j.Write)
		receipted := j.AID == 0 && j.Request != Request{} && j.outcome.Err == nil
		if b.unread && !receipted && !b.records[j.AID].Exists() {
			return sqldb.ErrDuplicate // It inserts nothing, so nothing would prove its outcome.
		}
		if b.bytes > maxBatchBytes && len(b.jobs) > 1 {
			return errBatchTooLarge
		}
	}
	b.store(t, before)
	for _, e := range b.entries {
		if e.Kind == events.KindPurge {
			if err := eraseTexts(ctx, t.Tx, t.head.Shard, e.AID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) decide(head *Head, w *Write) Outcome {
	remembered := w.Request != Request{}
	if r, seen := b.receipts[w.Request.Key]; seen && remembered {
		if r.Digest != w.Request.Digest {
			return Outcome{Err: ErrRequestReused}
		}
		return Outcome{Result: r.result, Replayed: true}
	}

	record := b.records[w.AID]
	change, err := b.ask(*head, w, *record)
	if err != nil {
		return Outcome{Err: err}
	}
	if n := len(change.Entries); n > 0 {
		head.Position += events.Position(n)
		record.Position, record.Snapshot = head.Position, change.Snapshot
		b.entries = append(b.entries, change.Entries...)
		if earlier, changed := b.requeued[w.AID]; changed {
			change.Queues.From = earlier.From
		}
		b.requeued[w.AID] = change.Queues
		b.bytes += len(change.Snapshot.Run)
		for position, text := range change.Texts {
			b.texts[position] = text
			b.bytes += len(text)
		}
	}
	if change.ImportedCounts != nil {
		record.Totals = Totals{Counts: *change.ImportedCounts, Imported: true, Sequence: head.nextSequence()}
	}
	if change.Journal != nil {
		b.journal = append(b.journal, JournalEntry{Sequence: head.nextSequence(), Deltas: change.Journal})
	}
	if remembered {
		r := receipt{Request: w.Request, sequence: head.nextSequence(), result: change.Result}
		b.receipts[r.Key], b.newReceipts = r, append(b.newReceipts, r)
	}
	return Outcome{Result: change.Result}
}

// ask calls Decide, and keeps its mistakes from the log and from the other writes.
func (b *batch) ask(head Head, w *Write, record Record) (change Change, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("deciding for archive %d panicked: %v\n%s", w.AID, p, debug.Stack())
		}
	}()
	if change, err = w.Decide(head, record); err != nil {
		return change, err
	}
	if len(change.Entries) > 0 && w.AID.Shard(b.shard.control.Shards()) != head.Shard {
		return change, fmt.Errorf("archive %d does not belong on shard %d", w.AID, head.Shard)
	}
	for i, e := range change.Entries {
		if want := head.Position + events.Position(i+1); e.Position != want || e.AID != w.AID {
			return change, fmt.Errorf("an entry of archive %d at position %d was decided for archive %d at %d", e.AID, e.Position, w.AID, want)
		}
	}
	return change, nil
}

// store queues the rows table by table, so that each table takes one statement.
func (b *batch) store(t *txn, before Head) {
	for _, e := range b.entries {
		t.putEntry(e)
	}
	for _, e := range b.entries {
		if text, ok := b.texts[e.Position]; ok {
			t.Insert(textsTable, t.head.Shard, e.Position, text)
		}
	}
	aids := slices.Sorted(maps.Keys(b.records))
	for _, aid := range aids {
		if r := b.records[aid]; r.Position > before.Position {
			t.putSnapshot(r, b.unread)
		}
	}
	t.putQueues(aids, b.requeued)
	for _, aid := range aids {
		if r := b.records[aid]; r.Totals.Sequence > before.Sequence {
			t.putTotals(aid, r.Totals)
		}
	}
	for _, j := range b.journal {
		t.Insert(journalTable, t.head.Shard, j.Sequence, j.Deltas)
	}
	for _, r := range b.newReceipts {
		t.putReceipt(r)
	}
}
