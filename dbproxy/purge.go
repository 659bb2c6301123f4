package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// eraseTexts deletes the text of every entry of an archive. Whatever stores an
// entry of events.KindPurge calls it in the same transaction, after the inserts.
func eraseTexts(ctx context.Context, tx *sqldb.Tx, shard idgen.Shard, aid idgen.AID) error {
	const chunk = 2000
	for _, kind := range []events.Kind{events.KindArchive, events.KindStep} {
		var version events.Version
		for more := true; more; {
			var positions []events.Position
			err := tx.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
				positions = append(positions, 0)
				return rows.Scan(&version, &positions[len(positions)-1])
			}, "SELECT version, position FROM log WHERE shard = ? AND aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?",
				shard, aid, kind, version, chunk))
			if err != nil {
				return err
			}
			if len(positions) > 0 {
				tx.Queue("DELETE FROM texts WHERE shard = ? AND position IN ?", shard, sqldb.List(positions))
			}
			more = len(positions) == chunk
		}
	}
	return nil
}
