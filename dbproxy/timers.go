package dbproxy

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Timer is an archive's timer. The zero value comes before every other.
type Timer struct {
	Due events.Time
	AID idgen.AID
}

// Timers returns up to limit of the timers that have fired and follow one, by time and then by aid.
func (s *Shard) Timers(ctx context.Context, after Timer, limit int) (timers []Timer, head Head, err error) {
	// SQLite's index holds only the rows with "due > 0", and is used only by a query that says so.
	selectTimers := func(where string, args ...any) sqldb.Query {
		return sqldb.Select(func(rows *sql.Rows) error {
			var t Timer
			err := rows.Scan(&t.Due, &t.AID)
			timers = append(timers, t)
			return err
		}, "SELECT due, aid FROM snapshots"+sqldb.Using("snapshots_due")+" WHERE shard = ? AND due > 0 AND "+where, append([]any{s.number}, args...)...)
	}
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		timers = nil
		// One condition for both would keep either engine from using the index well.
		// That has equal times in order of aid already, and MySQL would sort every row if it were asked for that.
		queries := []sqldb.Query{selectTimers("due > ? AND due <= "+db.Now()+" ORDER BY due LIMIT ?", after.Due, limit), head}
		if after.Due != 0 {
			queries = slices.Insert(queries, 0, selectTimers("due = ? AND aid > ? ORDER BY aid LIMIT ?", after.Due, after.AID, limit))
		}
		return db.Read(ctx, queries...)
	})
	return timers[:min(len(timers), limit)], head, err
}

// Due returns up to limit archives whose timers have fired, the earliest first.
func (s *Shard) Due(ctx context.Context, limit int) (aids []idgen.AID, err error) {
	timers, _, err := s.Timers(ctx, Timer{}, limit)
	for _, t := range timers {
		aids = append(aids, t.AID)
	}
	return aids, err
}
