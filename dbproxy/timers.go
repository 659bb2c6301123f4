package dbproxy

import (
	"context"
	"database/sql"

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
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		timers = nil
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var t Timer
			err := rows.Scan(&t.Due, &t.AID)
			timers = append(timers, t)
			return err
		}, "SELECT due, aid FROM snapshots"+sqldb.Using("snapshots_due")+
			" WHERE shard = ? AND due >= ? AND due <= "+db.Now()+" AND (due > ? OR aid > ?) ORDER BY due, aid LIMIT ?",
			s.number, max(after.Due, 1), after.Due, after.AID, limit), head)
	})
	return timers, head, err
}

// Due returns up to limit archives whose timers have fired, the earliest first.
func (s *Shard) Due(ctx context.Context, limit int) (aids []idgen.AID, err error) {
	timers, _, err := s.Timers(ctx, Timer{}, limit)
	for _, t := range timers {
		aids = append(aids, t.AID)
	}
	return aids, err
}
