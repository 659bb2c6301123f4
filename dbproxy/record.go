package dbproxy

import (
	"context"
	"database/sql"
	"encoding/binary"
	"math"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Snapshot is the small row that stands for an archive's whole log.
type Snapshot struct {
	State []byte
	Run   []byte            // its production; empty if it has none
	Refs  []events.Position // the texts to read with it
	Due   events.Time       // when its timer fires; zero for none
}

// Record is an archive as of one moment. For one that does not exist, only AID is set.
type Record struct {
	AID      idgen.AID
	Position events.Position // of its last entry
	Snapshot
	Totals Totals
	Texts  events.Texts // those of Refs, and perhaps others
	// Mastery is its shard's. Only a Write is told it.
	Mastery Mastery

	textBytes int // of the texts of Refs
}

// Exists reports whether the archive is stored.
func (r Record) Exists() bool { return r.Position != 0 }

// lacking returns those of Refs that are not in Texts.
func (r Record) lacking() (refs []events.Position) {
	for _, ref := range r.Refs {
		if r.Texts[ref] == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Record reads one archive.
func (s *Shard) Record(ctx context.Context, aid idgen.AID) (Record, Head, error) {
	records, head, err := s.Records(ctx, []idgen.AID{aid})
	if len(records) == 0 {
		return Record{AID: aid}, head, err
	}
	return records[0], head, err
}

// Records reads those of the archives that exist, in order of aid.
func (s *Shard) Records(ctx context.Context, aids []idgen.AID) ([]Record, Head, error) {
	page, err := s.records(ctx, math.MaxInt, "s.aid IN ? ORDER BY s.aid", sqldb.List(aids))
	return page.Records, page.Head, err
}

// Scan reads up to limit archives that follow an aid, in order of aid, however large they are.
func (s *Shard) Scan(ctx context.Context, after idgen.AID, limit int) ([]Record, Head, error) {
	page, err := s.records(ctx, math.MaxInt, "s.aid > ? ORDER BY s.aid LIMIT ?", after, limit)
	return page.Records, page.Head, err
}

// Snapshots is Records without the texts and the runs, which are most of the bytes.
func (s *Shard) Snapshots(ctx context.Context, aids []idgen.AID) (records []Record, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		records = make([]Record, 0, len(aids))
		return db.Read(ctx, s.selectRecords(func(r Record) {
			r.Run = nil
			records = append(records, r)
		}, "s.aid IN ? ORDER BY s.aid", sqldb.List(aids)), head)
	})
	return records, err
}

// Page is the archives that a read asked for, or the first of them if all would take too much memory.
type Page struct {
	Records []Record  // in order of aid
	Through idgen.AID // the page has all that was asked for up to this aid; idgen.MaxAID if nothing is left
	Head    Head
}

// PageOf is Records for as many of the archives as fit in a page.
func (s *Shard) PageOf(ctx context.Context, aids []idgen.AID) (Page, error) {
	return s.records(ctx, maxPageBytes, "s.aid IN ? ORDER BY s.aid", sqldb.List(aids))
}

// PageAfter reads a page of up to limit archives that follow an aid.
func (s *Shard) PageAfter(ctx context.Context, after idgen.AID, limit int) (Page, error) {
	page, err := s.records(ctx, maxPageBytes, "s.aid > ? ORDER BY s.aid LIMIT ?", after, limit)
	if len(page.Records) == limit {
		page.Through = page.Records[limit-1].AID
	}
	return page, err
}

// records reads again for as long as purges come between the snapshots and their texts.
func (s *Shard) records(ctx context.Context, room int, where string, args ...any) (Page, error) {
	var lacking []events.Position
	for {
		page, err := s.readRecords(ctx, room, where, args...)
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

// readRecords takes no further archive once it has room bytes.
func (s *Shard) readRecords(ctx context.Context, room int, where string, args ...any) (page Page, err error) {
	head, err := s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		page = Page{Through: idgen.MaxAID}
		texts, size := events.Texts{}, 0
		var refs []events.Position
		collect := func(r Record) {
			if size >= room {
				page.Through = page.Records[len(page.Records)-1].AID
				return
			}
			r.Texts, size = texts, size+len(r.State)+len(r.Run)+r.textBytes
			page.Records, refs = append(page.Records, r), append(refs, r.Refs...)
		}
		if err := db.Read(ctx, s.selectRecords(collect, where, args...)); err != nil {
			return err
		}
		return db.Read(ctx, s.selectTexts(texts, refs), head)
	})
	page.Head = head
	return page, err
}

// selectRecords reads snapshots and totals in one statement, and so as of one
// moment. Their texts change only by a purge, and can be read afterwards.
func (s *Shard) selectRecords(each func(Record), where string, args ...any) sqldb.Query {
	var (
		r      Record
		refs   sql.RawBytes
		totals [3 + len(r.Totals.Counts)]sql.NullInt64
	)
	into := []any{(*int64)(&r.AID), (*int64)(&r.Position), (*int64)(&r.Due), &r.textBytes, &refs, &r.State, &r.Run}
	for i := range totals {
		into = append(into, &totals[i])
	}
	return sqldb.Select(func(rows *sql.Rows) error {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		r.Totals.Sequence, r.Totals.Imported, r.Totals.Changed = Sequence(totals[0].Int64), totals[1].Int64 != 0, events.Time(totals[2].Int64)
		for i := range r.Totals.Counts {
			r.Totals.Counts[i] = totals[3+i].Int64
		}
		r.Refs = decodeRefs(refs)
		each(r)
		return nil
	}, "SELECT s.aid, s.position, s.due, s.bytes, s.refs, s.state, s.run,"+
		" t.seq, t.imported, t.changed, t.views, t.likes, t.coins, t.favorites, t.shares, t.replies, t.danmakus"+
		" FROM snapshots s"+sqldb.Using("PRIMARY")+" LEFT JOIN totals t"+sqldb.Using("PRIMARY")+" ON t.shard = s.shard AND t.aid = s.aid"+
		" WHERE s.shard = ? AND "+where, append([]any{s.number}, args...)...)
}

func (t *txn) putSnapshot(r *Record, mustBeNew bool) {
	refs, textBytes := []byte{}, 0
	for _, ref := range r.Refs {
		refs, textBytes = binary.AppendUvarint(refs, uint64(ref)), textBytes+len(r.Texts[ref])
	}
	put := t.Upsert
	if mustBeNew {
		put = t.Insert
	}
	put(snapshotsTable, t.head.Shard, r.AID, r.Position, r.Due, textBytes, refs, r.State, append([]byte{}, r.Run...))
}

// decodeRefs returns none if they are damaged. That archive then fails to load for lack of its texts, and the others do not.
func decodeRefs(encoded []byte) (refs []events.Position) {
	for len(encoded) > 0 {
		ref, size := binary.Uvarint(encoded)
		if size <= 0 {
			return nil
		}
		refs, encoded = append(refs, events.Position(ref)), encoded[size:]
	}
	return refs
}

// Texts reads those of the texts that exist.
func (s *Shard) Texts(ctx context.Context, positions []events.Position) (events.Texts, error) {
	texts := make(events.Texts, len(positions))
	if len(positions) == 0 {
		return texts, nil
	}
	_, err := s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, s.selectTexts(texts, positions), head)
	})
	return texts, err
}

func (s *Shard) selectTexts(into events.Texts, positions []events.Position) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			position int64
			body     []byte
		)
		err := rows.Scan(&position, &body)
		into[events.Position(position)] = body
		return err
	}, "SELECT position, body FROM texts WHERE shard = ? AND position IN ?", s.number, sqldb.List(positions))
}
