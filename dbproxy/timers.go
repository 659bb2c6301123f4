package dbproxy

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Timer is a stream's timer. The zero value comes before every other.
type Timer[ID ~int64] struct {
	Due eventlog.Time
	ID  ID
}

// Timers returns up to limit of the timers that have fired and follow one, by time and then by id.
func (s Streams[ID]) Timers(ctx context.Context, after Timer[ID], limit int) (timers []Timer[ID], head Head, err error) {
	// SQLite's index holds only the rows with "due > 0", and is used only by a query that says so.
	selectTimers := func(where string, args ...any) sqldb.Query {
		return sqldb.Select(func(rows *sql.Rows) error {
			var t Timer[ID]
			err := rows.Scan(&t.Due, &t.ID)
			timers = append(timers, t)
			return err
		}, "SELECT due, aid FROM snapshots"+sqldb.Using("snapshots_due")+" WHERE shard = ? AND kind = ? AND due > 0 AND "+where,
			append([]any{s.shard.number, s.kind.Number}, args...)...)
	}
	head, err = s.shard.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		timers = nil
		// Timers at the same time as after take a query of their own: one condition for both would keep either engine from using the index well.
		// The index has equal times in order of id already, and MySQL would sort every row if it were asked for that order.
		queries := []sqldb.Query{selectTimers("due > ? AND due <= "+db.Now()+" ORDER BY due LIMIT ?", after.Due, limit), head}
		if after.Due != 0 {
			queries = slices.Insert(queries, 0, selectTimers("due = ? AND aid > ? ORDER BY aid LIMIT ?", after.Due, after.ID, limit))
		}
		return db.Read(ctx, queries...)
	})
	return timers[:min(len(timers), limit)], head, err
}

// Due returns up to limit streams whose timers have fired, the earliest first.
func (s Streams[ID]) Due(ctx context.Context, limit int) (ids []ID, err error) {
	timers, _, err := s.Timers(ctx, Timer[ID]{}, limit)
	for _, t := range timers {
		ids = append(ids, t.ID)
	}
	return ids, err
}
