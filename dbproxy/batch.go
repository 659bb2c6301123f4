package dbproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// A small edit of a large archive reads and makes a large text, so only trying shows
// how large a batch is. One that reads or stores more than this is split.
const maxBatchBytes = 32 << 20

var (
	errSplit    = errors.New("the batch must be stored in parts")
	errUnproved = errors.New("an outcome rests on a guess that no insert would test")
)

type job struct {
	*Write
	outcome *Outcome
}

// batch is the writes of one transaction.
type batch struct {
	shard *Shard
	jobs  []job
	attempt
}

// attempt is what one try at a batch has read and has yet to store.
type attempt struct {
	before, after Head
	locked        time.Time // when before was read
	// Unless they are looked up, requests and unknown archives are taken to be new. Inserting their rows proves it.
	lookedUp bool
	guessed  map[idgen.AID]bool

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

// commit stores the batch with as few reads as will prove its outcomes.
func (b *batch) commit(ctx context.Context) error {
	err := b.shard.presume(ctx, b)
	if errors.Is(err, sqldb.ErrUnmatched) {
		if slices.ContainsFunc(b.jobs, func(j job) bool { return !j.LikelyNew }) {
			return b.commitLocked(ctx, true)
		}
		err = b.commitLocked(ctx, false)
	}
	if errors.Is(err, sqldb.ErrDuplicate) || errors.Is(err, errUnproved) {
		return b.commitLocked(ctx, true)
	}
	return err
}

// commitLocked decides under the head's lock, after looking up the archives and requests if asked to.
func (b *batch) commitLocked(ctx context.Context, lookUp bool) error {
	err := b.shard.transact(ctx, func() []sqldb.Query { return b.load(lookUp) }, func(t *txn) error {
		b.locked = time.Now()
		var refs []events.Position
		size := 0
		for _, r := range b.records {
			refs, size = append(refs, r.Refs...), size+r.textBytes
		}
		if size > maxBatchBytes && len(b.jobs) > 1 {
			return errSplit
		}
		if err := t.Read(ctx, b.shard.selectTexts(b.texts, refs)); err != nil {
			return err
		}
		if err := b.decideAll(t.head); err != nil {
			return err
		}
		t.head = b.after
		return b.store(ctx, t)
	})
	if err == nil {
		b.shard.presumed.learn(b)
	}
	return err
}

// reset starts an attempt, in which no archive or request is known to be stored.
func (b *batch) reset(lookUp bool) {
	n := len(b.jobs)
	b.attempt = attempt{
		lookedUp: lookUp, guessed: make(map[idgen.AID]bool, n),
		receipts: map[Hash]receipt{}, records: make(map[idgen.AID]*Record, n), texts: make(events.Texts, n),
		entries: make([]events.Entry, 0, n), requeued: make(map[idgen.AID]Requeue, n),
	}
	records := make([]Record, n)
	for i, j := range b.jobs {
		records[i].AID = j.AID
		b.records[j.AID] = &records[i]
	}
}

// load starts an attempt, and returns the queries for what its writes need.
func (b *batch) load(lookUp bool) []sqldb.Query {
	b.reset(lookUp)
	mastery := b.shard.selectMastery(&b.mastery)
	if !lookUp {
		return []sqldb.Query{mastery}
	}
	var keys [][]byte
	for _, j := range b.jobs {
		if j.Request != (Request{}) {
			keys = append(keys, j.Request.Key[:])
		}
	}
	aids := slices.DeleteFunc(slices.Collect(maps.Keys(b.records)), func(aid idgen.AID) bool { return aid == 0 })
	return []sqldb.Query{
		mastery,
		b.shard.selectReceipts(b.receipts, keys),
		b.shard.selectRecords(func(r Record) { *b.records[r.AID] = r }, "s.aid IN ?", sqldb.List(aids)),
	}
}

// decideAll gives each write its outcome, starting from a head.
func (b *batch) decideAll(head Head) error {
	b.before, b.after = head, head
	for _, r := range b.records {
		r.Texts, r.Mastery = b.texts, b.mastery
		b.guessed[r.AID] = !r.Exists() && !b.lookedUp
	}
	for _, j := range b.jobs {
		if r := b.records[j.AID]; r.Position > b.before.Position && r.lacking() != nil && len(b.jobs) > 1 {
			return errSplit // An earlier write made it name a text that was not read.
		}
		*j.outcome = b.decide(&b.after, j.Write)
		if !b.lookedUp && !b.proves(j) {
			return errUnproved
		}
		if b.bytes > maxBatchBytes && len(b.jobs) > 1 {
			return errSplit
		}
	}
	b.after = b.after.stamped(b.before)
	return nil
}

// proves reports whether a write's outcome rests only on what is known, and on rows that it inserts.
func (b *batch) proves(j job) bool {
	return (j.Request == Request{} || j.outcome.Err == nil) && (j.AID == 0 || b.records[j.AID].Exists())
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
		record.Totals = Totals{Counts: *change.ImportedCounts, Imported: true, Sequence: head.nextSequence(), Changed: head.Now}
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
func (b *batch) store(ctx context.Context, t *txn) error {
	t.entries, t.texts = b.entries, b.texts
	for _, e := range b.entries {
		t.putEntry(e)
	}
	for _, e := range b.entries {
		if text, ok := b.texts[e.Position]; ok {
			t.Insert(textsTable, t.head.Shard, e.Position, text)
		}
	}
	aids := slices.Sorted(maps.Keys(b.records))
	for _, guessed := range []bool{false, true} {
		for _, aid := range aids {
			if r := b.records[aid]; r.Position > b.before.Position && b.guessed[aid] == guessed {
				t.putSnapshot(r, guessed)
			}
		}
	}
	t.putQueues(aids, b.requeued)
	for _, aid := range aids {
		if r := b.records[aid]; r.Totals.Sequence > b.before.Sequence {
			t.putTotals(aid, r.Totals)
		}
	}
	for _, j := range b.journal {
		t.Insert(journalTable, t.head.Shard, j.Sequence, j.Deltas)
	}
	for _, r := range b.newReceipts {
		t.putReceipt(r)
	}
	for _, e := range b.entries {
		if e.Kind == events.KindPurge {
			if err := eraseTexts(ctx, t.Tx, t.head.Shard, e.AID); err != nil {
				return err
			}
		}
	}
	return nil
}
