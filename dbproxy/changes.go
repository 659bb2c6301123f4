package dbproxy

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// A page has at most so many rows, which is well within what vtgate returns,
// and takes no further key once it has so many bytes.
const (
	firstPageRows = 500
	maxPageRows   = 4000
	maxPageBytes  = 4 << 20
)

// Point is a moment in a shard's history.
type Point struct {
	Position eventlog.Position `json:"position"`
	Sequence eventlog.Sequence `json:"sequence"`
}

// Point returns the moment at which the head was read.
func (h Head) Point() Point { return Point{Position: h.Position, Sequence: h.Sequence} }

// Whole returns the part that is all of the table.
func (t Table) Whole() Patch { return Patch{Table: t, After: MinKey, Through: MaxKey} }

// Bulk returns the part of the table to read for a copy that starts at a point.
// What is read may be newer than that, so the changes since the point must follow.
func (t Table) Bulk(at Point) Patch {
	part := t.Whole()
	switch registry[t].tailing {
	case byPosition:
		part.Through = Key(at.Position)
	case asQueue:
		part.Through = Key(at.Sequence)
	case byStream, bySequence:
	}
	return part
}

// Read reads the rows of a part of a table, as patches that together cover it
// exactly, in order. Each is as of a moment of its own.
func (c *Copy) Read(ctx context.Context, part Patch, each func(Patch) error) error {
	l, err := part.Table.layout()
	if err != nil {
		return err
	}
	for limit := firstPageRows; ; {
		page := part
		page.Rows, page.Keys = nil, part.Keys[:min(len(part.Keys), limit)]
		size, full := 0, false
		err := c.db.Read(ctx, l.selectRows(func(row Row) {
			full = full || size >= maxPageBytes && row.Key() != page.Rows[len(page.Rows)-1].Key()
			if !full {
				page.Rows, size = append(page.Rows, row), size+len(row)
			}
		}, c.shard, page, limit+1))
		if err != nil {
			return err
		}
		if n := len(page.Rows); n > limit { // The last key may have more rows.
			last := page.Rows[n-1].Key()
			page.Rows, full = slices.DeleteFunc(page.Rows, func(row Row) bool { return row.Key() == last }), true
			if len(page.Rows) == 0 {
				limit *= 2
				continue
			}
		}
		if full {
			page.Through = page.Rows[len(page.Rows)-1].Key()
			if beyond := slices.IndexFunc(page.Keys, func(key Key) bool { return key > page.Through }); beyond >= 0 {
				page.Keys = page.Keys[:beyond]
			}
		}
		if err := each(page); err != nil {
			return err
		}
		part.After, part.Keys = page.Through, part.Keys[len(page.Keys):]
		if len(part.Keys) == 0 && (len(page.Keys) > 0 || !full) {
			return nil
		}
		limit = max(1, min(maxPageRows, len(page.Rows)*maxPageBytes/2/max(size, 1)), limit/8)
	}
}

// Changes reads what changed after since and through until, as patches to apply
// in order. With each comes the point that is reached once it has been applied;
// until is reached after them all.
//
// Rows may be newer than until, unless writes are stopped meanwhile, as by
// Shard.PauseWrites or a fence. A copy that is patched under that condition is exact.
func (c *Copy) Changes(ctx context.Context, since, until Point, each func(Patch, Point) error) error {
	emit := func(p Patch) error { return each(p, since) }
	if until.Position > since.Position {
		log := Patch{Table: Table(logTable.Name), After: Key(since.Position), Through: Key(until.Position)}
		err := c.Read(ctx, log, func(page Patch) error {
			if err := c.readWithEntries(ctx, page, emit); err != nil {
				return err
			}
			since.Position = eventlog.Position(page.Through)
			return emit(page)
		})
		if err != nil {
			return err
		}
	}
	for _, table := range tablesTailed(asQueue) {
		if err := c.readQueue(ctx, table, since.Sequence, until.Sequence, emit); err != nil {
			return err
		}
	}
	if until.Sequence > since.Sequence {
		for _, table := range tablesTailed(bySequence) {
			if err := c.readSequenced(ctx, table, since.Sequence, emit); err != nil {
				return err
			}
		}
	}
	return nil
}

// readWithEntries reads the rows of other tables that changed with a page of the log.
func (c *Copy) readWithEntries(ctx context.Context, page Patch, each func(Patch) error) error {
	ids, purged, err := streamsIn(page)
	if err != nil {
		return err
	}
	var parts []Patch
	for _, table := range tablesTailed(byPosition) {
		if table != page.Table {
			parts = append(parts, Patch{Table: table, After: page.After, Through: page.Through})
		}
	}
	for _, table := range tablesTailed(byStream) {
		if len(ids) > 0 {
			parts = append(parts, Patch{Table: table, Keys: ids})
		}
	}
	for _, part := range parts {
		if err := c.Read(ctx, part, each); err != nil {
			return err
		}
	}
	for _, id := range purged {
		if err := c.readPurge(ctx, id, each); err != nil {
			return err
		}
	}
	return nil
}

// streamsIn returns the ids of the streams that have entries in a page of the log, and of those purged there.
func streamsIn(page Patch) (ids, purged []Key, err error) {
	log := registry[page.Table]
	codeAt, idAt := slices.Index(log.columns, "kind"), slices.Index(log.columns, "aid")
	var values []any
	for _, row := range page.Rows {
		if values, err = log.values(values[:0], row); err != nil {
			return nil, nil, err
		}
		id := Key(values[idAt].(int64))
		ids = append(ids, id)
		if _, entryType := eventlog.Code(values[codeAt].(int64)).Split(); entryType == eventlog.TypePurge {
			purged = append(purged, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), purged, nil
}

// readPurge reads what is left of the texts of every stream with an id.
func (c *Copy) readPurge(ctx context.Context, id Key, each func(Patch) error) error {
	for after, more := Key(0), true; more; {
		texts := Patch{Table: Table(textsTable.Name)}
		// Adding zero keeps the planner from walking the whole log for its order.
		err := c.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			err := rows.Scan(&after)
			texts.Keys = append(texts.Keys, after)
			return err
		}, "SELECT position FROM log WHERE shard = ? AND aid = ? AND position + 0 > ? ORDER BY position + 0 LIMIT ?", c.shard, id, after, maxPageRows))
		if err != nil || len(texts.Keys) == 0 {
			return err
		}
		if err := c.Read(ctx, texts, each); err != nil {
			return err
		}
		more = len(texts.Keys) == maxPageRows
	}
	return nil
}

// readQueue reads the changes to an asQueue table. The removal of its oldest rows comes first, since a new row may reuse a removed one's unique value.
func (c *Copy) readQueue(ctx context.Context, table Table, since, until eventlog.Sequence, each func(Patch) error) error {
	lowest := MaxKey
	err := c.db.Read(ctx, sqldb.Select(sqldb.Into(&lowest), fmt.Sprintf("SELECT seq FROM %s WHERE shard = ? ORDER BY seq LIMIT 1", table), c.shard))
	if err != nil {
		return err
	}
	trim := Patch{Table: table, After: MinKey, Through: min(lowest-1, Key(until))}
	fresh := Patch{Table: table, After: max(Key(since), trim.Through), Through: Key(until)}
	if err := each(trim); err != nil || fresh.After >= fresh.Through {
		return err
	}
	return c.Read(ctx, fresh, each)
}

// readSequenced reads on to the newest change: stopping at a sequence would miss a row that has changed again.
func (c *Copy) readSequenced(ctx context.Context, table Table, since eventlog.Sequence, each func(Patch) error) error {
	query := fmt.Sprintf("SELECT %s, seq FROM %s WHERE shard = ? AND seq > ? ORDER BY seq LIMIT ?", registry[table].key(), table)
	for more := true; more; {
		part := Patch{Table: table}
		err := c.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			part.Keys = append(part.Keys, 0)
			return rows.Scan(&part.Keys[len(part.Keys)-1], &since)
		}, query, c.shard, since, maxPageRows))
		if err != nil || len(part.Keys) == 0 {
			return err
		}
		more = len(part.Keys) == maxPageRows
		slices.Sort(part.Keys)
		part.Keys = slices.Compact(part.Keys)
		if err := c.Read(ctx, part, each); err != nil {
			return err
		}
	}
	return nil
}
