package dbproxy

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// textChunk is the most texts that one statement deletes.
const textChunk = 2000

const deleteTexts = "DELETE FROM texts WHERE shard = ? AND position IN ?"

// eraseTexts deletes the text of every entry of an archive. Whatever stores an
// entry of events.KindPurge calls it in the same transaction, after the inserts.
func eraseTexts(ctx context.Context, tx *sqldb.Tx, shard idgen.Shard, aid idgen.AID) error {
	tx.Erases()
	for _, kind := range []events.Kind{events.KindArchive, events.KindStep} {
		var version events.Version
		for more := true; more; {
			var positions []events.Position
			err := tx.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
				positions = append(positions, 0)
				return rows.Scan(&version, &positions[len(positions)-1])
			}, "SELECT version, position FROM log WHERE shard = ? AND aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?",
				shard, aid, kind, version, textChunk))
			if err != nil {
				return err
			}
			if len(positions) > 0 {
				tx.Queue(deleteTexts, shard, sqldb.List(positions))
			}
			more = len(positions) == textChunk
		}
	}
	return nil
}

// Purges returns the archives whose purges are in the log after one position and through another.
func (s *Shard) Purges(ctx context.Context, after, through events.Position) (aids []idgen.AID, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		aids = nil
		return db.Read(ctx, sqldb.Select(sqldb.Append(&aids),
			"SELECT aid FROM log"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND position > ? AND position <= ? AND kind = ?",
			s.number, after, through, events.KindPurge), head)
	})
	return aids, err
}

// EraseFrom deletes from a spare copy the texts of an archive that the shard has purged.
//
// It leaves the copy's head and log as they are, so a move onto the copy meets the purge among
// the later changes and finds its work done. It uses only what every version of the schema has.
func (s *Shard) EraseFrom(ctx context.Context, spare *Copy, aid idgen.AID) error {
	var positions []events.Position
	home, err := s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		positions = nil
		return db.Read(ctx, sqldb.Select(sqldb.Append(&positions),
			"SELECT position FROM log"+sqldb.Using("log_stream")+" WHERE shard = ? AND aid = ?", s.number, aid), head)
	})
	if err != nil {
		return err
	}
	return spare.db.Write(ctx, func(tx *sqldb.Tx) error {
		var copied Head
		if err := tx.Read(ctx, selectHead(spare.db, s.number, &copied, spare.db.ForUpdate())); err != nil {
			return err
		}
		if copied.Store != home.Store {
			return ErrCopyTaken
		}
		// An old copy may have another history than the shard, so its own log says where the texts are.
		if copied.Fence != Standby || copied.Era != home.Era {
			return eraseTexts(ctx, tx, s.number, aid)
		}
		// A copy that is being filled may get a text before the entry that names it.
		for chunk := range slices.Chunk(positions, textChunk) {
			tx.Queue(deleteTexts, s.number, sqldb.List(chunk))
		}
		return nil
	})
}

// Scrub removes from the copy's files what has been deleted from its tables.
func (c *Copy) Scrub(ctx context.Context) error { return c.db.Scrub(ctx) }
