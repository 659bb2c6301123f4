package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// KindWithTotals is the one kind whose streams have totals, since that table is keyed by id alone.
const KindWithTotals eventlog.KindNumber = 0

// Sums is the numbers of one row of totals. Their meaning is up to the writers.
type Sums = [7]int64

// Totals is the numbers of a stream that change too often to be logged. Followers find changes by their sequence.
type Totals struct {
	Counts   Sums
	Imported bool              // they are as Change.ImportedTotals set them, with nothing merged in since
	Sequence eventlog.Sequence // of their last change; zero if there are none
	Changed  eventlog.Time     // the time of that change; zero if it was before the schema had this column
}

// JournalEntry is a Change.Journal, which waits to be added to the totals.
type JournalEntry struct {
	Sequence eventlog.Sequence
	Deltas   []byte
}

// TotalsChange is a stream's totals since their last change, at Sequence.
type TotalsChange[ID ~int64] struct {
	ID       ID
	Sequence eventlog.Sequence
	Counts   Sums
}

// ChangedTotals returns up to limit streams whose totals changed after a sequence, in that order. They must be of KindWithTotals.
func (s Streams[ID]) ChangedTotals(ctx context.Context, after eventlog.Sequence, limit int) (changes []TotalsChange[ID], head Head, err error) {
	head, err = s.shard.Read(ctx, func() []sqldb.Query {
		changes = nil
		return []sqldb.Query{s.selectTotals(func(c TotalsChange[ID]) { changes = append(changes, c) }, "totals_seq", "seq > ? ORDER BY seq LIMIT ?", after, limit)}
	})
	return changes, head, err
}

// SelectTotals returns a query for the totals of those of the streams that have any. They must be of KindWithTotals.
func (s Streams[ID]) SelectTotals(into map[ID]Sums, ids []ID) sqldb.Query {
	return s.selectTotals(func(c TotalsChange[ID]) { into[c.ID] = c.Counts }, "PRIMARY", "aid IN ?", sqldb.List(ids))
}

// SelectExisting returns a query for those of the ids whose streams exist.
func (s Streams[ID]) SelectExisting(into *[]ID, ids []ID) sqldb.Query {
	return sqldb.Select(sqldb.Append(into), "SELECT aid FROM snapshots"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND aid IN ? AND kind = ?",
		s.shard.number, sqldb.List(ids), s.kind.Number)
}

func (s Streams[ID]) selectTotals(each func(TotalsChange[ID]), index, where string, args ...any) sqldb.Query {
	var (
		id int64
		c  TotalsChange[ID]
	)
	into := []any{&id, (*int64)(&c.Sequence)}
	for i := range c.Counts {
		into = append(into, &c.Counts[i])
	}
	return sqldb.Select(func(rows *sql.Rows) error {
		err := rows.Scan(into...)
		c.ID = ID(id)
		each(c)
		return err
	}, "SELECT aid, seq, "+sumColumns+" FROM totals"+sqldb.Using(index)+" WHERE shard = ? AND "+where, append([]any{s.shard.number}, args...)...)
}

// SetTotals replaces the totals of a stream of KindWithTotals.
func (tx *Tx) SetTotals(id eventlog.StreamID, counts Sums) {
	tx.putTotals(id, Totals{Counts: counts, Sequence: tx.TakeSequence(), Changed: tx.head.Now})
}

func (tx *Tx) putTotals(id eventlog.StreamID, totals Totals) {
	c := totals.Counts
	tx.changesTotals = true
	tx.Upsert(totalsTable, tx.head.Shard, id, totals.Sequence, totals.Imported, c[0], c[1], c[2], c[3], c[4], c[5], c[6], totals.Changed)
}
