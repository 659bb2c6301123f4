package dbproxy

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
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
	if err := sqldb.Retry(ctx, 5*time.Second, func() error { return db.Upgrade(ctx, ddl.Shard, int(shard)) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return c, nil
}

// CheckSchema fails unless the copy has just the schema that the registry describes.
// A program may serve from a newer one, but would leave its new columns behind in copying it.
func (c *Copy) CheckSchema(ctx context.Context) error {
	version, err := c.db.SchemaVersion(ctx, ddl.Shard.Part, int(c.shard))
	if known := len(ddl.Shard.Steps(c.URL().Engine())); err == nil && version != known {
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
