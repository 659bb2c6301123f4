package dbproxy

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Filling writes to a standby copy, for a move or a restore. Its writes fail with
// ErrCopyTaken once the copy's head has another generation or fence.
type Filling struct {
	Copy       *Copy
	Generation control.Generation
	// Check has every patch read back before it commits.
	Check bool
}

// lock starts a transaction on the standby, with more queries in the same round trip.
func (f Filling) lock(ctx context.Context, tx *sqldb.Tx, more ...sqldb.Query) error {
	return f.lockAs(ctx, tx, f.Copy.db.ForUpdate(), more...)
}

func (f Filling) lockAs(ctx context.Context, tx *sqldb.Tx, mode string, more ...sqldb.Query) error {
	var head Head
	lock := selectHead(f.Copy.db, f.Copy.shard, &head, mode)
	if err := tx.Read(ctx, append([]sqldb.Query{lock}, more...)...); err != nil {
		return err
	}
	if head.Fence != Standby || head.Generation != f.Generation {
		return ErrCopyTaken
	}
	return nil
}

// Fill stores a page of a table's bulk and leaves the head as it is, so pages of
// different tables can be stored at once.
func (f Filling) Fill(ctx context.Context, page Patch) error {
	shared := ""
	if f.Copy.URL().Engine() == sqldb.MySQL {
		shared = " LOCK IN SHARE MODE"
	}
	return f.Copy.db.Write(ctx, func(tx *sqldb.Tx) error {
		if err := f.lockAs(ctx, tx, shared); err != nil {
			return err
		}
		return f.put(ctx, tx, page)
	})
}

// Apply stores patches in order, and commits with them the point that the copy has then reached.
func (f Filling) Apply(ctx context.Context, reached Point, patches ...Patch) error {
	for done := false; !done; {
		err := f.Copy.db.Write(ctx, func(tx *sqldb.Tx) error {
			var (
				cut    Patch // the first piece of a trim that is too large for one transaction
				probes []sqldb.Query
			)
			for _, p := range patches {
				if l := registry[p.Table]; l != nil && p.After == MinKey && len(p.Rows)+len(p.Keys) == 0 {
					probes = append(probes, l.selectCut(&cut, f.Copy.shard, p))
				}
			}
			if err := f.lock(ctx, tx, probes...); err != nil {
				return err
			}
			done = cut.Table == ""
			if !done {
				return f.put(ctx, tx, cut)
			}
			tx.Queue("UPDATE head SET position = ?, seq = ? WHERE shard = ?", reached.Position, reached.Sequence, f.Copy.shard)
			return f.put(ctx, tx, patches...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Filling) put(ctx context.Context, tx *sqldb.Tx, patches ...Patch) error {
	var (
		values []any
		checks []sqldb.Query
		stored = make([][]Row, len(patches))
	)
	for i, p := range patches {
		l, err := p.Table.layout()
		if err != nil {
			return err
		}
		// Queries are sent after all that is queued, so those of rows that may be patched again go first.
		if slices.ContainsFunc(patches[:i], func(q Patch) bool { return q.overlaps(p) }) {
			if err := tx.Read(ctx, checks...); err != nil {
				return err
			}
			checks = nil
		}
		where, args := p.where(l, f.Copy.shard)
		tx.Queue("DELETE FROM "+l.Name+where, args...)
		for _, row := range p.Rows {
			if values, err = l.values(append(values[:0], int64(f.Copy.shard)), row); err != nil {
				return err
			}
			tx.Insert(l.Table, values...)
		}
		if f.Check {
			checks = append(checks, l.selectRows(func(row Row) { stored[i] = append(stored[i], row) }, f.Copy.shard, p, len(p.Rows)+1))
		}
	}
	if err := tx.Read(ctx, checks...); err != nil || !f.Check {
		return err
	}
	for i, p := range patches {
		if !SameRows(p.Rows, stored[i]) {
			return ErrCopyDiffers.Because(fmt.Errorf("rows of %s read back differently from %s", p.Table, f.Copy.URL()))
		}
	}
	return nil
}

// RaiseMinVersion gives the standby the minimum version of the rows that it was filled with.
func (f Filling) RaiseMinVersion(ctx context.Context, version eventlog.ProgramVersion) error {
	if version == 0 {
		return nil
	}
	return f.Copy.db.Write(ctx, func(tx *sqldb.Tx) error {
		err := f.lock(ctx, tx)
		tx.Queue("UPDATE head SET min_version = ? WHERE shard = ? AND min_version < ?", version, f.Copy.shard, version)
		return err
	})
}

// SameRows reports whether two lists hold equal rows in the same order.
func SameRows(a, b []Row) bool {
	return slices.EqualFunc(a, b, func(a, b Row) bool { return bytes.Equal(a, b) })
}

// Clear removes every row of the standby but its head.
func (f Filling) Clear(ctx context.Context) error {
	var all []Patch
	for _, table := range Tables() {
		all = append(all, table.Whole())
	}
	return f.Apply(ctx, Point{}, all...)
}

// Destroy removes a standby: its whole database if it is alone there, and otherwise its rows.
func (f Filling) Destroy(ctx context.Context) error {
	c, alone := f.Copy, false
	// Windows deletes no file that is open.
	if !c.db.Vitess() && (c.URL().Engine() != sqldb.SQLite || runtime.GOOS != "windows") {
		// The drop is made under the lock, so a process that pauses here cannot make it later.
		err := c.db.Write(ctx, func(tx *sqldb.Tx) error {
			var shards int
			if err := f.lock(ctx, tx, sqldb.Select(sqldb.Into(&shards), "SELECT COUNT(*) FROM head"+c.db.ForUpdate())); err != nil {
				return err
			}
			alone = shards == 1
			if !alone {
				return nil
			} else if c.URL().Engine() == sqldb.SQLite {
				return sqldb.Drop(ctx, c.URL())
			}
			tx.Queue("DROP DATABASE `" + c.URL().Name() + "`")
			return nil
		})
		if err != nil || alone {
			return err
		}
	}
	if err := f.Clear(ctx); err != nil {
		return err
	}
	return c.db.Write(ctx, func(tx *sqldb.Tx) error {
		err := f.lock(ctx, tx)
		tx.Queue("DELETE FROM head WHERE shard = ?", c.shard)
		return err
	})
}
