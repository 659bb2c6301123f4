package dbproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/schema"
)

const (
	// CopyStreams is how many tables of a Copy can be read, and filled, at once.
	CopyStreams = 3
	// eraseChunk is the most rows that one transaction trims from a table.
	eraseChunk = 5000
)

// The ways in which a copy refuses rows.
var (
	ErrCopyTaken   = fault.New(fault.Unavailable, "COPY_TAKEN", "the copy is no longer the standby that was being filled")
	ErrCopyDiffers = fault.New(fault.Precondition, "COPY_DIFFERS", "the copy does not hold what was written to it")
)

// Copy is one shard's rows in one database, whatever the shard map says of it.
// Other shards may share the database.
type Copy struct {
	db    *sqldb.DB
	shard idgen.Shard
}

// OpenCopy opens a database that exists, and changes nothing in it.
func OpenCopy(ctx context.Context, u sqldb.URL, shard idgen.Shard) (*Copy, error) {
	db, err := sqldb.Open(ctx, u, sqldb.Options{Readers: CopyStreams, Writers: CopyStreams})
	if err != nil {
		return nil, err
	}
	return &Copy{db: db, shard: shard}, nil
}

// CreateCopy opens a database, first making it and the shard's tables, or bringing
// an old copy's up to date. It writes no head row: SetHead does.
func CreateCopy(ctx context.Context, u sqldb.URL, shard idgen.Shard) (*Copy, error) {
	db, err := sqldb.Open(ctx, u, sqldb.Options{Create: true, Readers: CopyStreams, Writers: CopyStreams})
	if err != nil {
		return nil, err
	}
	c := &Copy{db: db, shard: shard}
	if err := sqldb.Retry(ctx, 5*time.Second, func() error { return db.Upgrade(ctx, schema.Shard, int(shard), c.steps()) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return c, nil
}

func (c *Copy) steps() []schema.Step { return schema.Shard.Steps(string(c.URL().Engine())) }

// CheckSchema fails unless the copy has just the schema that the registry describes.
// A program may serve from a newer one, but would leave its new columns behind in copying it.
func (c *Copy) CheckSchema(ctx context.Context) error {
	version, err := c.db.SchemaVersion(ctx, schema.Shard, int(c.shard))
	if known := len(c.steps()); err == nil && version != known {
		return fault.New(fault.Precondition, "SCHEMA_DIFFERS",
			"%s has version %d of the shard schema, and this instance knows %d; finish the upgrade first", c.URL(), version, known)
	}
	return err
}

// URL returns where the copy is.
func (c *Copy) URL() sqldb.URL { return c.db.URL() }

// Close closes the database.
func (c *Copy) Close() error { return c.db.Close() }

// Head reads the copy's head row. Its Store is empty if there is none.
func (c *Copy) Head(ctx context.Context) (head Head, err error) {
	err = c.db.Read(ctx, selectHead(c.db, c.shard, &head, ""))
	return head, err
}

// SetHead locks the head row, or finds none, and stores what change makes of it.
func (c *Copy) SetHead(ctx context.Context, change func(*Head) error) (head Head, err error) {
	err = c.db.Write(ctx, func(tx *sqldb.Tx) error {
		if err := tx.Read(ctx, selectHead(c.db, c.shard, &head, c.db.ForUpdate())); err != nil {
			return err
		}
		before := head
		if err := change(&head); err != nil || head == before {
			return err
		}
		put := tx.Upsert
		if before.Store == "" {
			put = tx.Insert // An absent row locks nobody out, so one of two must fail.
		}
		put(headTable, c.shard, head.Store, head.Generation, head.Fence, head.Era, head.Position, head.Sequence)
		return nil
	})
	return head, err
}

// Filling is a right to write to a standby copy. It ends when the copy's head
// gets another generation or fence.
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
			if done = cut.Table == ""; !done {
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
		if !slices.EqualFunc(p.Rows, stored[i], func(a, b Row) bool { return bytes.Equal(a, b) }) {
			return ErrCopyDiffers.Because(fmt.Errorf("rows of %s read back differently from %s", p.Table, f.Copy.URL()))
		}
	}
	return nil
}

// Clear removes every row of the standby but its head.
func (f Filling) Clear(ctx context.Context) error {
	var all []Patch
	for _, table := range Tables() {
		all = append(all, table.Whole())
	}
	return f.Apply(ctx, Point{}, all...)
}
