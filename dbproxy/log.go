package dbproxy

import (
	"context"
	"database/sql"
	"iter"
	"math"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Head reads the shard's head row.
func (s *Shard) Head(ctx context.Context) (Head, error) { return s.Read(ctx, noQueries) }

// Log reads up to limit entries that follow a position, or fewer if they are large. They are of streams of every kind.
// The head is read after them, so it may be ahead of them in any case.
func (s *Shard) Log(ctx context.Context, after eventlog.Position, limit int) ([]eventlog.Entry, Head, error) {
	entries, _, head, err := s.entries(ctx, maxPageBytes, "PRIMARY", "position > ? ORDER BY position LIMIT ?", after, limit)
	return entries, head, err
}

// Positions is Log for the entries' positions alone.
func (s *Shard) Positions(ctx context.Context, after eventlog.Position, limit int) ([]eventlog.Position, Head, error) {
	return ReadRows(ctx, s, ScanColumn[eventlog.Position],
		"SELECT position FROM log"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND position > ? ORDER BY position LIMIT ?", s.number, after, limit)
}

const entriesAfterVersion = "aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?"

// Entries reads up to limit of a stream's entries of one type that follow a version.
func (s Streams[ID]) Entries(ctx context.Context, id ID, t eventlog.Type, after eventlog.Version, limit int) ([]eventlog.Entry, error) {
	entries, _, _, err := s.shard.entries(ctx, math.MaxInt, "log_stream", entriesAfterVersion, id, s.kind.Number.Code(t), after, limit)
	return entries, err
}

// CountEntries returns how many entries of one type a stream has.
func (s Streams[ID]) CountEntries(ctx context.Context, id ID, t eventlog.Type) (count int64, err error) {
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		return []sqldb.Query{sqldb.Select(sqldb.Into(&count),
			"SELECT COUNT(*) FROM log"+sqldb.Using("log_stream")+" WHERE shard = ? AND aid = ? AND kind = ?", s.shard.number, id, s.kind.Number.Code(t))}
	})
	return count, err
}

// SkipEntries returns the version of the last of n entries of one type that follow a version. If there are fewer, it is above all versions.
func (s Streams[ID]) SkipEntries(ctx context.Context, id ID, t eventlog.Type, after eventlog.Version, n int) (last eventlog.Version, err error) {
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		last = math.MaxInt64
		return []sqldb.Query{sqldb.Select(sqldb.Into(&last),
			"SELECT version FROM log"+sqldb.Using("log_stream")+" WHERE shard = ? AND "+entriesAfterVersion+" OFFSET ?", s.shard.number, id, s.kind.Number.Code(t), after, 1, n-1)}
	})
	return last, err
}

// EntryPage is Entries for as many as fit in a page. It reports whether more may follow.
func (s Streams[ID]) EntryPage(ctx context.Context, id ID, t eventlog.Type, after eventlog.Version) (entries []eventlog.Entry, more bool, head Head, err error) {
	entries, cut, head, err := s.shard.entries(ctx, maxPageBytes, "log_stream", entriesAfterVersion, id, s.kind.Number.Code(t), after, maxPageRows)
	return entries, cut || len(entries) == maxPageRows, head, err
}

// History reads every entry of a stream, in order of type and version.
func (s Streams[ID]) History(ctx context.Context, id ID) (all []eventlog.Entry, err error) {
	for entries, err := range s.Histories(ctx, id-1, id) {
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// Histories yields, a page at a time, every entry of the streams after one id
// and through another, in order of id, type and version. It ends after an error.
func (s Streams[ID]) Histories(ctx context.Context, after, through ID) iter.Seq2[[]eventlog.Entry, error] {
	return func(yield func([]eventlog.Entry, error) bool) {
		low, high := s.kind.Number.Codes()
		last := eventlog.Entry{Stream: s.kind.Stream(after + 1)}
		for {
			id, code := last.Stream.ID, s.kind.Number.Code(last.Type)
			entries, cut, _, err := s.shard.entries(ctx, maxPageBytes, "log_stream",
				"aid >= ? AND aid <= ? AND kind BETWEEN ? AND ? AND (aid > ? OR kind > ? OR kind = ? AND version > ?) ORDER BY aid, kind, version LIMIT ?",
				id, through, low, high, id, code, code, last.Version, maxPageRows)
			if !yield(entries, err) || err != nil || !cut && len(entries) < maxPageRows {
				return
			}
			last = entries[len(entries)-1]
		}
	}
}

// entries stops, and reports cut, once the payloads reach room bytes. The first entry does not count, since a follower reads again the last that it has.
func (s *Shard) entries(ctx context.Context, room int, index, where string, args ...any) (entries []eventlog.Entry, cut bool, head Head, err error) {
	var (
		e    eventlog.Entry
		code int64
	)
	// Plain pointer types spare database/sql its reflection.
	into := []any{
		(*int64)(&e.Position), &code, (*int64)(&e.Stream.ID), (*int64)(&e.Version), (*int64)(&e.Time),
		(*string)(&e.Actor), &e.Origin, (*string)(&e.Trace), &e.Payload,
	}
	head, err = s.Read(ctx, func() []sqldb.Query {
		size := 0
		entries, cut = nil, false
		return []sqldb.Query{sqldb.Select(func(rows *sql.Rows) error {
			if size >= room {
				cut = true
				return nil
			}
			err := rows.Scan(into...)
			e.Stream.Kind, e.Type = eventlog.Code(code).Split()
			entries = append(entries, e)
			if len(entries) > 1 {
				size += len(e.Payload)
			}
			return err
		}, "SELECT position, kind, aid, version, time, actor, origin, trace, payload FROM log"+sqldb.Using(index)+" WHERE shard = ? AND "+where,
			append([]any{s.number}, args...)...)}
	})
	return entries, cut, head, err
}

func (tx *Tx) putEntry(e eventlog.Entry) {
	tx.Insert(logTable, tx.head.Shard, e.Position, e.Stream.Kind.Code(e.Type), e.Stream.ID, e.Version, e.Time, e.Actor, e.Origin, e.Trace, e.Payload)
}
