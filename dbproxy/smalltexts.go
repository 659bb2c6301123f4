package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// SmallTexts is Texts for those of at most a size in bytes. Of the larger ones it
// returns only the sizes, so that the caller can read as many as it has room for.
func (s *Shard) SmallTexts(ctx context.Context, positions []events.Position, most int) (small events.Texts, large map[events.Position]int, err error) {
	small, large = make(events.Texts, len(positions)), map[events.Position]int{}
	if len(positions) == 0 {
		return small, large, nil
	}
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var (
				position int64
				size     int
				body     []byte
			)
			if err := rows.Scan(&position, &size, &body); err != nil {
				return err
			}
			if size > most {
				large[events.Position(position)] = size
			} else {
				small[events.Position(position)] = body
			}
			return nil
		}, "SELECT position, LENGTH(body), CASE WHEN LENGTH(body) <= ? THEN body END FROM texts WHERE shard = ? AND position IN ?",
			most, s.number, sqldb.List(positions)), head)
	})
	return small, large, err
}
