package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Totals is an archive's merged interactions.
type Totals struct {
	Counts   events.Counts
	Imported bool        // no interaction has been merged since an import set them
	Sequence Sequence    // of their last change; zero if there are none
	Changed  events.Time // likewise, and zero if that was in format 1
}

// TotalsChange is an archive's counts since their last change, at Sequence.
type TotalsChange struct {
	AID      idgen.AID
	Sequence Sequence
	Counts   events.Counts
}

// ChangedTotals returns up to limit archives whose totals changed after a sequence, in that order.
func (s *Shard) ChangedTotals(ctx context.Context, after Sequence, limit int) (changes []TotalsChange, head Head, err error) {
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		changes = nil
		return db.Read(ctx, s.selectTotals(func(c TotalsChange) { changes = append(changes, c) }, "totals_seq", "seq > ? ORDER BY seq LIMIT ?", after, limit), head)
	})
	return changes, head, err
}

func (s *Shard) selectTotals(each func(TotalsChange), index, where string, args ...any) sqldb.Query {
	var c TotalsChange
	into := []any{(*int64)(&c.AID), (*int64)(&c.Sequence)}
	for i := range c.Counts {
		into = append(into, &c.Counts[i])
	}
	return sqldb.Select(func(rows *sql.Rows) error {
		err := rows.Scan(into...)
		each(c)
		return err
	}, "SELECT aid, seq, views, likes, coins, favorites, shares, replies, danmakus FROM totals"+sqldb.Using(index)+" WHERE shard = ? AND "+where,
		append([]any{s.number}, args...)...)
}

func (t *txn) putTotals(aid idgen.AID, totals Totals) {
	c := totals.Counts
	t.recounted = true
	t.Upsert(totalsTable, t.head.Shard, aid, totals.Sequence, totals.Imported, c[0], c[1], c[2], c[3], c[4], c[5], c[6], totals.Changed)
}
