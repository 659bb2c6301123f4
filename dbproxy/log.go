package dbproxy

import (
	"context"
	"database/sql"
	"iter"
	"math"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Head reads the shard's head row.
func (s *Shard) Head(ctx context.Context) (Head, error) {
	return s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error { return db.Read(ctx, head) })
}

// Log reads up to limit entries that follow a position, or fewer if they are large.
// The head is read after them, so it may be ahead of them in any case.
func (s *Shard) Log(ctx context.Context, after events.Position, limit int) ([]events.Entry, Head, error) {
	entries, _, head, err := s.entries(ctx, maxPageBytes, "PRIMARY", "position > ? ORDER BY position LIMIT ?", after, limit)
	return entries, head, err
}

// Positions is Log for the entries' positions alone.
func (s *Shard) Positions(ctx context.Context, after events.Position, limit int) (positions []events.Position, head Head, err error) {
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		positions = nil
		return db.Read(ctx, sqldb.Select(sqldb.Append(&positions),
			"SELECT position FROM log"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND position > ? ORDER BY position LIMIT ?", s.number, after, limit), head)
	})
	return positions, head, err
}

// Stream reads up to limit entries of one of an archive's streams that follow a version.
func (s *Shard) Stream(ctx context.Context, aid idgen.AID, kind events.Kind, after events.Version, limit int) ([]events.Entry, error) {
	entries, _, _, err := s.entries(ctx, math.MaxInt, "log_stream", "aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?", aid, kind, after, limit)
	return entries, err
}

// History reads every entry of an archive, in order of kind and version.
func (s *Shard) History(ctx context.Context, aid idgen.AID) (all []events.Entry, err error) {
	for entries, err := range s.Histories(ctx, aid-1, aid) {
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// Histories yields, a page at a time, every entry of the archives after one aid
// and through another, in order of aid, kind and version. An error is the last.
func (s *Shard) Histories(ctx context.Context, after, through idgen.AID) iter.Seq2[[]events.Entry, error] {
	return func(yield func([]events.Entry, error) bool) {
		for last := (events.Entry{AID: after + 1}); ; {
			entries, cut, _, err := s.entries(ctx, maxPageBytes, "log_stream",
				"aid >= ? AND aid <= ? AND (aid > ? OR kind > ? OR kind = ? AND version > ?) ORDER BY aid, kind, version LIMIT ?",
				last.AID, through, last.AID, last.Kind, last.Kind, last.Version, maxPageRows)
			if !yield(entries, err) || err != nil || !cut && len(entries) < maxPageRows {
				return
			}
			last = entries[len(entries)-1]
		}
	}
}

// entries cuts its result short once those after the first have room bytes. The first is often one that the caller has.
func (s *Shard) entries(ctx context.Context, room int, index, where string, args ...any) (entries []events.Entry, cut bool, head Head, err error) {
	var e events.Entry
	// Plain pointer types spare database/sql its reflection.
	into := []any{
		(*int64)(&e.Position), &e.Kind, (*int64)(&e.AID), (*int64)(&e.Version), (*int64)(&e.Time),
		(*string)(&e.Actor), &e.Origin, (*string)(&e.Trace), &e.Payload,
	}
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		size := 0
		entries, cut = nil, false
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			if cut = size >= room; cut {
				return nil
			}
			err := rows.Scan(into...)
			if entries = append(entries, e); len(entries) > 1 {
				size += len(e.Payload)
			}
			return err
		}, "SELECT position, kind, aid, version, time, actor, origin, trace, payload FROM log"+sqldb.Using(index)+" WHERE shard = ? AND "+where,
			append([]any{s.number}, args...)...), head)
	})
	return entries, cut, head, err
}

func (t *txn) putEntry(e events.Entry) {
	t.Insert(logTable, t.head.Shard, e.Position, e.Kind, e.AID, e.Version, e.Time, e.Actor, e.Origin, e.Trace, e.Payload)
}
