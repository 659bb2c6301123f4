package projections

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/schema"
)

// database is a model's SQL database, which can be made again if it is dropped or its file deleted.
type database struct {
	url     sqldb.URL
	part    schema.Part
	options sqldb.Options
	now     string

	mu   sync.RWMutex
	db   *sqldb.DB   // nil while it cannot be made again
	file fs.FileInfo // on SQLite, of the file that db has open
}

func (d *database) open(ctx context.Context) error {
	db, err := sqldb.Open(ctx, d.url, d.options)
	if err != nil {
		return err
	}
	if err = db.Migrate(ctx, d.part, 0); err == nil && d.url.Engine() == sqldb.SQLite {
		d.file, err = os.Stat(d.url.File())
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	d.db = db
	return nil
}

// URL returns where the database is.
func (d *database) URL() sqldb.URL { return d.url }

// Read runs queries, as sqldb.DB does.
func (d *database) Read(ctx context.Context, queries ...sqldb.Query) error {
	return d.use(ctx, func(db *sqldb.DB) error { return db.Read(ctx, queries...) })
}

// Write runs a transaction, as sqldb.DB does.
func (d *database) Write(ctx context.Context, fn func(*sqldb.Tx) error) error {
	return d.use(ctx, func(db *sqldb.DB) error { return db.Write(ctx, fn) })
}

// SelectNow reads the database's clock.
func (d *database) SelectNow(into *events.Time) sqldb.Query {
	return sqldb.Select(sqldb.Into(into), "SELECT "+d.now)
}

// use turns whatever a lost database fails with into ErrFilling.
func (d *database) use(ctx context.Context, fn func(*sqldb.DB) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.db == nil {
		return ErrFilling
	}
	err := fn(d.db)
	if err != nil && (errors.Is(err, sqldb.ErrMissing) || fault.From(err).Code == fault.Internal) && d.lost(ctx) {
		return ErrFilling.Because(err)
	}
	return err
}

func (d *database) lost(ctx context.Context) bool {
	if d.db == nil || d.unlinked() {
		return true
	}
	version, err := d.db.SchemaVersion(ctx, d.part, 0)
	return err == nil && version == 0 || errors.Is(err, sqldb.ErrMissing)
}

// unlinked reports whether the open file is no longer the one with its name. SQLite would go on using it.
func (d *database) unlinked() bool {
	if d.file == nil {
		return false
	}
	now, err := os.Stat(d.url.File())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, d.file)
}

// heal reads from the database, first making it again if it has been lost.
func (d *database) heal(ctx context.Context, query sqldb.Query) error {
	err := d.use(ctx, func(db *sqldb.DB) error {
		if d.unlinked() {
			return ErrFilling
		}
		return db.Read(ctx, query)
	})
	if !errors.Is(err, ErrFilling) {
		return err
	}
	if err := d.reopen(ctx); err != nil {
		return err
	}
	return d.Read(ctx, query)
}

func (d *database) reopen(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.lost(ctx) {
		return nil
	}
	if d.db != nil {
		_ = d.db.Close() // Nothing in it can be saved.
		d.db = nil
	}
	if _, err := os.Stat(d.url.File()); d.file != nil && errors.Is(err, fs.ErrNotExist) {
		// The deleted file's log must not be taken for the new one's.
		if err := sqldb.Drop(ctx, d.url); err != nil {
			return err
		}
	}
	return d.open(ctx)
}

// Close closes the database.
func (d *database) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db == nil {
		return nil
	}
	return d.db.Close()
}
