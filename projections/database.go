package projections

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// startPatience keeps a server that hangs from holding up an instance's start.
const startPatience = 5 * time.Second

// database is a model's SQL database, which can be opened late, and made again if it is dropped or its file deleted.
type database struct {
	url     sqldb.URL
	schema  sqldb.Schema
	options sqldb.Options

	opening sync.Mutex // is held while a server is dialled. Calls do not take it, so they fail at once meanwhile.
	mu      sync.RWMutex
	db      *sqldb.DB
	absence error       // why db is nil
	file    fs.FileInfo // on SQLite, of the file that db has open
}

// start opens the database for the first time. It leaves an outage of a server for heal to deal with.
func (d *database) start(ctx context.Context) error {
	if d.url.Engine() == sqldb.SQLite {
		return d.open(ctx)
	}
	patient, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	if err := d.open(patient); err != nil && !errors.Is(err, sqldb.ErrUnavailable) && patient.Err() == nil {
		return err
	}
	return ctx.Err()
}

func (d *database) open(ctx context.Context) error {
	var file fs.FileInfo
	db, err := sqldb.Open(ctx, d.url, d.options)
	if err == nil {
		if err = db.Migrate(ctx, d.schema, 0); err == nil && d.url.Engine() == sqldb.SQLite {
			file, err = os.Stat(d.url.File())
		}
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.absence = sqldb.ErrUnavailable.Because(err)
	if err == nil {
		d.db, d.file = db, file
	}
	return err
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

// use turns whatever a lost database fails with into ErrFilling.
func (d *database) use(ctx context.Context, fn func(*sqldb.DB) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.db == nil {
		return d.absence
	}
	err := fn(d.db)
	if err != nil && (errors.Is(err, sqldb.ErrMissing) || fault.From(err).Code == fault.Internal) && d.lost(ctx) {
		return ErrFilling.Because(err)
	}
	return err
}

func (d *database) lost(ctx context.Context) bool {
	if d.unlinked() {
		return true
	}
	version, err := d.db.SchemaVersion(ctx, d.schema.Part, 0)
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

// heal reads from the database, first opening it or making it again if need be.
func (d *database) heal(ctx context.Context, query sqldb.Query) error {
	open := false
	err := d.use(ctx, func(db *sqldb.DB) error {
		open = true
		if d.unlinked() {
			return ErrFilling
		}
		return db.Read(ctx, query)
	})
	if open && !errors.Is(err, ErrFilling) {
		return err
	}
	if err := d.reopen(ctx); err != nil {
		return err
	}
	return d.Read(ctx, query)
}

func (d *database) reopen(ctx context.Context) error {
	if d.url.Engine() == sqldb.SQLite {
		d.opening.Lock()
	} else if !d.opening.TryLock() {
		return nil
	}
	defer d.opening.Unlock()
	if !d.dropIfLost(ctx) {
		return nil
	}
	if _, err := os.Stat(d.url.File()); d.file != nil && errors.Is(err, fs.ErrNotExist) {
		// SQLite's write-ahead log may have outlived the deleted file, and must not be applied to the new one.
		if err := sqldb.Drop(ctx, d.url); err != nil {
			return err
		}
	}
	return d.open(ctx)
}

func (d *database) dropIfLost(ctx context.Context) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil && d.lost(ctx) {
		_ = d.db.Close() // Nothing in it can be saved.
		d.db, d.absence = nil, ErrFilling
	}
	return d.db == nil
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

// CheckDatabase runs one of sqldb's checks on the model's database, if that is open.
func (d *database) CheckDatabase(check func(*sqldb.DB) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.db == nil {
		return nil
	}
	return check(d.db)
}
