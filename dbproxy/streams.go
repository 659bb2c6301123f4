package dbproxy

import (
	"context"
	"math"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Streams reads one shard's streams of one kind.
type Streams[ID ~int64] struct {
	kind  eventlog.Kind[ID]
	shard *Shard
}

// StreamsOf returns a shard's streams of a kind.
func StreamsOf[ID ~int64](kind eventlog.Kind[ID], shard *Shard) Streams[ID] {
	return Streams[ID]{kind: kind, shard: shard}
}

// Record is a stream as of one moment. For one that does not exist, only ID is set.
type Record[ID ~int64] struct {
	ID ID
	Stored
}

// Page is the streams that a read asked for, or the first of them if all would take too much memory.
type Page[ID ~int64] struct {
	Records []Record[ID] // in order of id
	Through ID           // the page has all that was asked for up to this id; the kind's MaxID if nothing is left
	Head    Head
}

// OnShard returns those of the ids whose streams belong on the shard.
func (s Streams[ID]) OnShard(ids []ID) []ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return idgen.ShardOf(id, s.shard.control.Shards()) != s.shard.number })
}

// Record reads one stream.
func (s Streams[ID]) Record(ctx context.Context, id ID) (Record[ID], Head, error) {
	records, head, err := s.Records(ctx, []ID{id})
	if len(records) == 0 {
		return Record[ID]{ID: id}, head, err
	}
	return records[0], head, err
}

// Records reads those of the streams that exist, in order of id, however large they are.
func (s Streams[ID]) Records(ctx context.Context, ids []ID) ([]Record[ID], Head, error) {
	page, err := s.page(ctx, math.MaxInt, "s.aid IN ? ORDER BY s.aid", sqldb.List(ids))
	return page.Records, page.Head, err
}

// PageOf is Records for as many of the streams as fit in a page.
func (s Streams[ID]) PageOf(ctx context.Context, ids []ID) (Page[ID], error) {
	return s.page(ctx, maxPageBytes, "s.aid IN ? ORDER BY s.aid", sqldb.List(ids))
}

// PageAfter reads a page of up to limit streams that follow an id.
func (s Streams[ID]) PageAfter(ctx context.Context, after ID, limit int) (Page[ID], error) {
	page, err := s.page(ctx, maxPageBytes, "s.aid > ? ORDER BY s.aid LIMIT ?", after, limit)
	if len(page.Records) == limit {
		page.Through = page.Records[limit-1].ID
	}
	return page, err
}

// Snapshots is Records without the texts and the runs, which are most of the bytes.
func (s Streams[ID]) Snapshots(ctx context.Context, ids []ID) (records []Record[ID], err error) {
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		records = make([]Record[ID], 0, len(ids))
		return []sqldb.Query{s.selectRecords(func(r Record[ID]) {
			r.Run = nil
			records = append(records, r)
		}, "s.aid IN ? ORDER BY s.aid", sqldb.List(ids))}
	})
	return records, err
}

// OwnedBy returns, in order, up to limit of the ids that follow one and that belong to an owner.
func (s Streams[ID]) OwnedBy(ctx context.Context, owner idgen.MID, after ID, limit int) ([]ID, error) {
	ids, _, err := ReadRows(ctx, s.shard, ScanColumn[ID],
		"SELECT aid FROM snapshots"+sqldb.Using("snapshots_owner")+" WHERE shard = ? AND owner = ? AND aid > ? AND kind = ? ORDER BY aid LIMIT ?",
		s.shard.number, owner, after, s.kind.Number, limit)
	return ids, err
}

// Count counts the streams, which takes a scan of an index.
func (s Streams[ID]) Count(ctx context.Context) (count int64, err error) {
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		return []sqldb.Query{sqldb.Select(sqldb.Into(&count), "SELECT COUNT(*) FROM snapshots WHERE shard = ? AND kind = ?", s.shard.number, s.kind.Number)}
	})
	return count, err
}

// Sizes returns the Bytes of those of the streams that exist, without reading them.
func (s Streams[ID]) Sizes(ctx context.Context, ids []ID) (map[ID]int, error) {
	return readSizes[ID](ctx, s.shard, "SELECT aid, bytes + LENGTH(run) FROM snapshots"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND aid IN ? AND kind = ?",
		s.shard.number, sqldb.List(ids), s.kind.Number)
}

// page reads again for as long as purges come between the snapshots and their texts.
func (s Streams[ID]) page(ctx context.Context, room int, where string, args ...any) (Page[ID], error) {
	var lacking []eventlog.Position
	for {
		page, err := s.readPage(ctx, room, where, args...)
		before := lacking
		lacking = nil
		for _, r := range page.Records {
			lacking = append(lacking, r.lacking()...)
		}
		if err != nil || lacking == nil || slices.Equal(lacking, before) {
			return page, err
		}
	}
}

// readPage takes no further stream once it has room bytes.
func (s Streams[ID]) readPage(ctx context.Context, room int, where string, args ...any) (page Page[ID], err error) {
	head, err := s.shard.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		page = Page[ID]{Through: s.kind.MaxID}
		texts, size := eventlog.Texts{}, 0
		var refs []eventlog.Position
		collect := func(r Record[ID]) {
			if size >= room {
				page.Through = page.Records[len(page.Records)-1].ID
				return
			}
			r.Texts, size = texts, size+len(r.State)+r.Bytes()
			page.Records, refs = append(page.Records, r), append(refs, r.Refs...)
		}
		if err := db.Read(ctx, s.selectRecords(collect, where, args...)); err != nil {
			return err
		}
		return db.Read(ctx, s.shard.selectTexts(texts, refs), head)
	})
	page.Head = head
	return page, err
}

func (s Streams[ID]) selectRecords(each func(Record[ID]), where string, args ...any) sqldb.Query {
	return s.shard.selectStored(func(stream eventlog.Stream, stored Stored) { each(Record[ID]{ID: ID(stream.ID), Stored: stored}) },
		"s.kind = ? AND "+where, append([]any{s.kind.Number}, args...)...)
}
