package dbproxy

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// textChunk is the most texts that one statement deletes.
const textChunk = 2000

const deleteTexts = "DELETE FROM texts WHERE shard = ? AND position IN ?"

// eraseTexts deletes the text of every entry of a stream. Whatever stores an
// entry of eventlog.TypePurge calls it in the same transaction, after the inserts.
func eraseTexts(ctx context.Context, tx *sqldb.Tx, shard idgen.Shard, stream eventlog.Stream) error {
	tx.Erases()
	for _, t := range []eventlog.Type{eventlog.TypeChange, eventlog.TypeStep} {
		var version eventlog.Version
		for more := true; more; {
			var positions []eventlog.Position
			err := tx.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
				positions = append(positions, 0)
				return rows.Scan(&version, &positions[len(positions)-1])
			}, "SELECT version, position FROM log WHERE shard = ? AND aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?",
				shard, stream.ID, stream.Kind.Code(t), version, textChunk))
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

// Purges returns the streams whose purges are in the log after one position and through another.
func (s *Shard) Purges(ctx context.Context, after, through eventlog.Position) ([]eventlog.Stream, error) {
	streams, _, err := ReadRows(ctx, s, func(rows *sql.Rows, stream *eventlog.Stream) error {
		var code eventlog.Code
		err := rows.Scan(&code, &stream.ID)
		stream.Kind, _ = code.Split()
		return err
	}, "SELECT kind, aid FROM log"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND position > ? AND position <= ? AND kind % ? = ?",
		s.number, after, through, eventlog.TypesPerKind, eventlog.TypePurge)
	return streams, err
}

// EraseFrom deletes from a spare copy the texts of a stream that the shard has purged.
//
// It leaves the copy's head and log as they are, so a move onto the copy meets the purge among
// the later changes and finds its work done. It uses only what every version of the schema has.
func (s *Shard) EraseFrom(ctx context.Context, spare *Copy, stream eventlog.Stream) error {
	low, high := stream.Kind.Codes()
	positions, active, err := ReadRows(ctx, s, ScanColumn[eventlog.Position],
		"SELECT position FROM log"+sqldb.Using("log_stream")+" WHERE shard = ? AND aid = ? AND kind BETWEEN ? AND ?", s.number, stream.ID, low, high)
	if err != nil {
		return err
	}
	return spare.db.Write(ctx, func(tx *sqldb.Tx) error {
		var copied Head
		if err := tx.Read(ctx, selectHead(spare.db, s.number, &copied, spare.db.ForUpdate())); err != nil {
			return err
		}
		if copied.Store != active.Store {
			return ErrCopyTaken
		}
		// An old copy may have another history than the shard, so its own log says where the texts are.
		if copied.Fence != Standby || copied.Era != active.Era {
			return eraseTexts(ctx, tx, s.number, stream)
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
