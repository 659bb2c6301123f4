package dbproxy

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Texts reads those of the texts that exist.
func (s *Shard) Texts(ctx context.Context, positions []eventlog.Position) (texts eventlog.Texts, err error) {
	texts = make(eventlog.Texts, len(positions))
	if len(positions) > 0 {
		_, err = s.Read(ctx, func() []sqldb.Query { return []sqldb.Query{s.selectTexts(texts, positions)} })
	}
	return texts, err
}

func (s *Shard) selectTexts(into eventlog.Texts, positions []eventlog.Position) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			position int64
			body     []byte
		)
		err := rows.Scan(&position, &body)
		into[eventlog.Position(position)] = body
		return err
	}, "SELECT position, body FROM texts WHERE shard = ? AND position IN ?", s.number, sqldb.List(positions))
}

// SmallTexts is Texts for those of at most a size in bytes. Of the larger ones it
// returns only the sizes, so that the caller can read as many as it has room for.
func (s *Shard) SmallTexts(ctx context.Context, positions []eventlog.Position, most int) (small eventlog.Texts, large map[eventlog.Position]int, err error) {
	small, large = make(eventlog.Texts, len(positions)), map[eventlog.Position]int{}
	if len(positions) == 0 {
		return small, large, nil
	}
	type text struct {
		position int64
		size     int
		body     []byte
	}
	texts, _, err := ReadRows(ctx, s, func(rows *sql.Rows, t *text) error { return rows.Scan(&t.position, &t.size, &t.body) },
		"SELECT position, LENGTH(body), CASE WHEN LENGTH(body) <= ? THEN body END FROM texts WHERE shard = ? AND position IN ?", most, s.number, sqldb.List(positions))
	for _, t := range texts {
		if t.size > most {
			large[eventlog.Position(t.position)] = t.size
		} else {
			small[eventlog.Position(t.position)] = t.body
		}
	}
	return small, large, err
}

// TextSizes returns the sizes of those of the texts that exist, without reading them.
func (s *Shard) TextSizes(ctx context.Context, positions []eventlog.Position) (map[eventlog.Position]int, error) {
	return readSizes[eventlog.Position](ctx, s, "SELECT position, LENGTH(body) FROM texts WHERE shard = ? AND position IN ?", s.number, sqldb.List(positions))
}

// readSizes runs a query whose rows are a key and a size.
func readSizes[Key ~int64](ctx context.Context, s *Shard, query string, args ...any) (map[Key]int, error) {
	type sized struct{ key, size int64 }
	found, _, err := ReadRows(ctx, s, func(rows *sql.Rows, row *sized) error { return rows.Scan(&row.key, &row.size) }, query, args...)
	sizes := make(map[Key]int, len(found))
	for _, row := range found {
		sizes[Key(row.key)] = int(row.size)
	}
	return sizes, err
}
