package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Bytes returns the size of the record's texts and run, which are nearly all of it.
func (r Record) Bytes() int { return r.textBytes + len(r.Run) }

// Sizes returns the Bytes of those of the archives that exist, without reading them.
func (s *Shard) Sizes(ctx context.Context, aids []idgen.AID) (map[idgen.AID]int, error) {
	return sizes(ctx, s, aids, "SELECT aid, bytes + LENGTH(run) FROM snapshots"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND aid IN ?")
}

// TextSizes returns the sizes of those of the texts that exist, without reading them.
func (s *Shard) TextSizes(ctx context.Context, positions []events.Position) (map[events.Position]int, error) {
	return sizes(ctx, s, positions, "SELECT position, LENGTH(body) FROM texts WHERE shard = ? AND position IN ?")
}

func sizes[Key ~int64](ctx context.Context, s *Shard, keys []Key, statement string) (map[Key]int, error) {
	found := map[Key]int{}
	_, err := s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var key, size int64
			err := rows.Scan(&key, &size)
			found[Key(key)] = int(size)
			return err
		}, statement, s.number, sqldb.List(keys)), head)
	})
	return found, err
}

// StreamPage is Stream for as many entries as fit in a page. It reports whether more may follow.
func (s *Shard) StreamPage(ctx context.Context, aid idgen.AID, kind events.Kind, after events.Version) (entries []events.Entry, more bool, head Head, err error) {
	entries, cut, head, err := s.entries(ctx, maxPageBytes, "log_stream",
		"aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?", aid, kind, after, maxPageRows)
	return entries, cut || len(entries) == maxPageRows, head, err
}
