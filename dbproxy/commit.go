package dbproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// A small edit of a large stream reads and makes a large text, so only trying shows
// how large a commit is. One that reads or stores more than this is split.
const maxCommitBytes = 32 << 20

var (
	errSplit       = errors.New("the commit must be stored in parts")
	errNeedsLookup = errors.New("an outcome assumes that a stream is absent, and no insert would check that")
)

// pendingCommit is one try at storing some writes in one transaction.
type pendingCommit struct {
	shard  *Shard
	writes []Write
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

// assumption is what a commit takes to be new, without looking it up. Inserting its rows checks that, through their unique keys.
type assumption struct{ newRequests, newStreams bool }

// commit stores writes in one transaction. If the database refuses it, each half is tried
// by itself, and so on, until only the write that is to blame fails. life ends when the store closes.
func (s *Shard) commit(life context.Context, writes []Write) {
	if len(writes) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(life, commitTimeout)
	defer cancel()
	began := time.Now()
	// Retries are rare, so the first try assumes that the requests are new, and the streams too if all are likely to be.
	allLikelyNew := !slices.ContainsFunc(writes, func(w Write) bool { return w.Stream.ID != 0 && !w.LikelyNew })
	err := s.tryCommit(ctx, writes, assumption{newRequests: true, newStreams: allLikelyNew})
	if wasNotNew(err) {
		err = s.tryCommit(ctx, writes, assumption{})
	}
	switch {
	case err == nil:
		s.metrics.committed(len(writes), time.Since(began))
		return
	case life.Err() != nil:
		err = ErrClosed
	case errors.Is(err, errSplit), len(writes) > 1 && fault.From(err).Code != fault.Unavailable && ctx.Err() == nil:
		s.commit(life, writes[:len(writes)/2])
		s.commit(life, writes[len(writes)/2:])
		return
	}
	s.metrics.failed.Inc()
	for _, w := range writes {
		*w.outcome = Outcome{Err: err}
	}
}

// wasNotNew reports whether err says only that a commit must look its rows up.
func wasNotNew(err error) bool {
	return errors.Is(err, sqldb.ErrDuplicate) || errors.Is(err, errNeedsLookup)
}

// tryCommit locks the head, reads what the writes need, has each make its change, and stores those.
func (s *Shard) tryCommit(ctx context.Context, writes []Write, assume assumption) error {
	var c *pendingCommit
	load := func() []sqldb.Query {
		c = newPendingCommit(s, writes, assume)
		return c.queries()
	}
	return s.Transact(ctx, load, func(tx *Tx) error {
		if err := c.readTexts(ctx, tx); err != nil {
			return err
		}
		if err := c.applyAll(tx.head); err != nil {
			return err
		}
		if err := c.lookUpRefused(ctx, tx); err != nil {
			return err
		}
		return c.store(ctx, tx)
	})
}

func newPendingCommit(shard *Shard, writes []Write, assume assumption) *pendingCommit {
	n := len(writes)
	c := &pendingCommit{
		shard: shard, writes: writes, assume: assume,
		receipts: map[Hash]receipt{}, streams: make(map[eventlog.Stream]*Stored, n), texts: make(eventlog.Texts, n),
		entries: make([]eventlog.Entry, 0, n), requeued: make(map[eventlog.Stream]Requeue, n),
	}
	absent := make([]Stored, n)
	for i, w := range writes {
		c.streams[w.Stream] = &absent[i]
	}
	return c
}

// queries returns the reads that go to the database together with the head's lock.
func (c *pendingCommit) queries() []sqldb.Query {
	queries := []sqldb.Query{selectAdmission(c.shard.number, &c.moment.Admission)}
	if !c.assume.newRequests {
		queries = append(queries, c.shard.selectReceipts(c.receipts, requestKeys(c.writes)))
	}
	if c.assume.newStreams {
		return queries
	}
	var ids []eventlog.StreamID
	for stream := range c.streams {
		if stream.ID != 0 {
			ids = append(ids, stream.ID)
		}
	}
	keep := func(stream eventlog.Stream, stored Stored) {
		if wanted := c.streams[stream]; wanted != nil { // A stream of another kind may share an id.
			*wanted = stored
		}
	}
	return append(queries, c.shard.selectStored(keep, "s.aid IN ?", sqldb.List(ids)))
}

func requestKeys(writes []Write) (keys [][]byte) {
	for _, w := range writes {
		if w.Request != (Request{}) {
			keys = append(keys, w.Request.Key[:])
		}
	}
	return keys
}

// readTexts gives the streams their texts. That costs a round trip, unless this instance has just written them all.
func (c *pendingCommit) readTexts(ctx context.Context, tx *Tx) error {
	var refs []eventlog.Position
	size := 0
	for stream, stored := range c.streams {
		stored.Texts = c.texts
		if stored.Exists() {
			c.shard.recent.fillTexts(tx.head.Era, stream, stored)
		}
		refs, size = append(refs, stored.lacking()...), size+stored.textBytes
	}
	if size > maxCommitBytes && len(c.writes) > 1 {
		return errSplit
	}
	return tx.Read(ctx, c.shard.selectTexts(c.texts, refs))
}

// applyAll gives each write its outcome, starting from the locked head.
func (c *pendingCommit) applyAll(locked Head) error {
	c.moment.Head = locked
	for _, w := range c.writes {
		if stored := c.streams[w.Stream]; stored.Position > locked.Position && stored.lacking() != nil && len(c.writes) > 1 {
			return errSplit // An earlier write made the snapshot name a text that was not read.
		}
		*w.outcome = c.apply(w)
		if c.assume.newStreams && w.Stream.ID != 0 && !c.streams[w.Stream].Exists() {
			return errNeedsLookup
		}
		if c.bytes > maxCommitBytes && len(c.writes) > 1 {
			return errSplit
		}
	}
	return nil
}

// lookUpRefused answers from their receipts the refused writes that were retries after all.
// A refused write inserts no receipt, so no unique key would show that.
func (c *pendingCommit) lookUpRefused(ctx context.Context, tx *Tx) error {
	if !c.assume.newRequests {
		return nil
	}
	refused := slices.DeleteFunc(slices.Clone(c.writes), func(w Write) bool { return w.outcome.Err == nil })
	stored := map[Hash]receipt{}
	if err := tx.Read(ctx, c.shard.selectReceipts(stored, requestKeys(refused))); err != nil {
		return err
	}
	for _, w := range refused {
		if r, seen := stored[w.Request.Key]; seen && w.Request != (Request{}) {
			*w.outcome = r.answer(w.Request)
		}
	}
	return nil
}

// apply answers a write from its receipt, or else adds its change to the commit.
func (c *pendingCommit) apply(w Write) Outcome {
	remembered := w.Request != Request{}
	if r, seen := c.receipts[w.Request.Key]; seen && remembered {
		return r.answer(w.Request)
	}
	head, stored := &c.moment.Head, c.streams[w.Stream]
	change, err := c.checkedChange(w, *stored)
	if err != nil {
		return Outcome{Err: err}
	}
	if n := len(change.Entries); n > 0 {
		head.Position += eventlog.Position(n)
		head.MinVersion = max(head.MinVersion, change.MinVersion)
		stored.Position, stored.Snapshot = head.Position, change.Snapshot
		c.entries = append(c.entries, change.Entries...)
		if earlier, changed := c.requeued[w.Stream]; changed {
			change.Queues.From = earlier.From
		}
		c.requeued[w.Stream] = change.Queues
		c.bytes += len(change.Snapshot.Run)
		for position, text := range change.Texts {
			c.texts[position] = text
			c.bytes += len(text)
		}
	}
	if change.ImportedTotals != nil {
		stored.Totals = Totals{Counts: *change.ImportedTotals, Imported: true, Sequence: head.takeSequence(), Changed: head.Now}
	}
	if change.Journal != nil {
		c.journal = append(c.journal, JournalEntry{Sequence: head.takeSequence(), Deltas: change.Journal})
	}
	if remembered {
		r := receipt{Request: w.Request, sequence: head.takeSequence(), result: change.Result}
		c.receipts[r.Key], c.newReceipts = r, append(c.newReceipts, r)
	}
	return Outcome{Result: change.Result}
}

// checkedChange calls MakeChange. A panic or a malformed change fails only that write, and never reaches the log.
func (c *pendingCommit) checkedChange(w Write, stored Stored) (change Change, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("deciding for the stream %s panicked: %v\n%s", w.Stream, p, debug.Stack())
		}
	}()
	change, err = w.MakeChange(c.moment, stored)
	switch {
	case err != nil:
		return change, err
	case len(change.Entries) > 0 && w.Stream.Shard(c.shard.control.Shards()) != c.moment.Shard:
		return change, fmt.Errorf("the stream %s does not belong on shard %d", w.Stream, c.moment.Shard)
	case change.ImportedTotals != nil && w.Stream.Kind != KindWithTotals:
		return change, fmt.Errorf("the stream %s is of a kind that has no totals", w.Stream)
	}
	for i, e := range change.Entries {
		if want := c.moment.Position + eventlog.Position(i+1); e.Position != want || e.Stream != w.Stream {
			return change, fmt.Errorf("an entry of %s at position %d was decided for %s at %d", e.Stream, e.Position, w.Stream, want)
		}
	}
	return change, nil
}

// store queues the rows table by table, so that each table takes one statement.
func (c *pendingCommit) store(ctx context.Context, tx *Tx) error {
	locked := tx.head
	tx.head, tx.entries, tx.texts, tx.streams = c.moment.Head, c.entries, c.texts, c.streams
	for _, e := range c.entries {
		tx.putEntry(e)
	}
	for _, e := range c.entries {
		if text, ok := c.texts[e.Position]; ok {
			tx.Insert(textsTable, locked.Shard, e.Position, text)
		}
	}
	streams := slices.SortedFunc(maps.Keys(c.streams), eventlog.Stream.Compare)
	for _, stream := range streams {
		if stored := c.streams[stream]; stored.Position > locked.Position {
			tx.putSnapshot(stream, stored, c.assume.newStreams)
		}
	}
	tx.putQueues(streams, c.requeued)
	for _, stream := range streams {
		if totals := c.streams[stream].Totals; totals.Sequence > locked.Sequence {
			tx.putTotals(stream.ID, totals)
		}
	}
	for _, entry := range c.journal {
		tx.Insert(journalTable, locked.Shard, entry.Sequence, entry.Deltas)
	}
	for _, r := range c.newReceipts {
		tx.putReceipt(r)
	}
	for _, e := range c.entries {
		if e.Type == eventlog.TypePurge {
			if err := eraseTexts(ctx, tx.Tx, locked.Shard, e.Stream); err != nil {
				return err
			}
		}
	}
	return nil
}
