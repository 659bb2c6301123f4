package dbproxy

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Head reads the shard's head row.
func (s *Shard) Head(ctx context.Context) (Head, error) {
	return s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error { return db.Read(ctx, head) })
}

// Log reads up to limit entries that follow a position. The head is read after
// them, so it may be ahead of them even if there are fewer than limit.
func (s *Shard) Log(ctx context.Context, after events.Position, limit int) ([]events.Entry, Head, error) {
	return s.entries(ctx, "position > ? ORDER BY position LIMIT ?", after, limit)
}

// Stream reads up to limit entries of one of an archive's streams that follow a version.
func (s *Shard) Stream(ctx context.Context, aid idgen.AID, kind events.Kind, after events.Version, limit int) ([]events.Entry, error) {
	entries, _, err := s.entries(ctx, "aid = ? AND kind = ? AND version > ? ORDER BY version LIMIT ?", aid, kind, after, limit)
	return entries, err
}

// Streams reads every entry of the archives, in order of aid, kind and version.
func (s *Shard) Streams(ctx context.Context, aids []idgen.AID) (all []events.Entry, err error) {
	const page = 5000
	aids = slices.Sorted(slices.Values(aids))
	for last := (events.Entry{}); ; {
		entries, _, err := s.entries(ctx, "aid IN ? AND (aid > ? OR kind > ? OR kind = ? AND version > ?) ORDER BY aid, kind, version LIMIT ?",
			sqldb.List(aids), last.AID, last.Kind, last.Kind, last.Version, page)
		if all = append(all, entries...); err != nil || len(entries) < page {
			return all, err
		}
		last = entries[page-1]
		aids = aids[slices.Index(aids, last.AID):]
	}
}

func (s *Shard) entries(ctx context.Context, where string, args ...any) (entries []events.Entry, head Head, err error) {
	head, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		entries = nil
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			entries = append(entries, events.Entry{})
			e := &entries[len(entries)-1]
			// Plain pointer types spare database/sql its reflection.
			return rows.Scan((*int64)(&e.Position), &e.Kind, (*int64)(&e.AID), (*int64)(&e.Version), (*int64)(&e.Time),
				(*string)(&e.Actor), &e.Origin, (*string)(&e.Trace), &e.Payload)
		}, "SELECT position, kind, aid, version, time, actor, origin, trace, payload FROM log WHERE shard = ? AND "+where,
			append([]any{s.number}, args...)...), head)
	})
	return entries, head, err
}

func (t *txn) putEntry(e events.Entry) {
	t.Insert(logTable, t.head.Shard, e.Position, e.Kind, e.AID, e.Version, e.Time, e.Actor, e.Origin, e.Trace, e.Payload)
}
