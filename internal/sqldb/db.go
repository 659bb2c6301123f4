// Package sqldb runs one dialect of SQL on SQLite, MySQL and Vitess.
//
// It hides what differs: how a database is named, opened and made, which errors
// are outages, and how to send many statements cheaply. MySQL gets them in one
// round trip; SQLite runs each from a cached prepared statement. Values always
// travel as arguments, so a statement's text holds no question mark but its
// placeholders.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// Options say how to open a database.
type Options struct {
	// Create makes the database if it is absent. Otherwise that is ErrMissing.
	Create bool
	// Derived marks data that can be rebuilt, so SQLite need not sync every commit.
	Derived bool
	// Readers and Writers bound the connections, by default to 4 and 2. They are
	// separate pools, so that reads cannot starve writes. SQLite has one writer.
	Readers, Writers int
}

// DB is an open database. It is safe for concurrent use.
type DB struct {
	url              URL
	readers, writers *sql.DB
	dialect          dialect
	vitess           bool
	disk             diskRecord
	scrubber         *scrubber // nil on a server
}

// dialect is what each engine does in its own way.
type dialect interface {
	// read runs queries outside a transaction.
	read(ctx context.Context, queries []Query) error
	// begin returns a session whose first statement starts a write transaction.
	begin(ctx context.Context) (session, error)
	// now is an expression for the time in microseconds since the Unix epoch.
	now() string
	close() error
}

// session is one write transaction on one connection.
type session interface {
	// send runs the statements and then the queries.
	send(ctx context.Context, statements []statement, queries []Query) error
	// exec runs the statements and returns how many rows the last one matched.
	exec(ctx context.Context, statements []statement) (int64, error)
	// end gives the connection back, rolling back unless the transaction committed.
	end(committed bool)
}

// Open connects to the database at u.
func Open(ctx context.Context, u URL, options Options) (*DB, error) {
	if options.Readers == 0 {
		options.Readers = 4
	}
	if options.Writers == 0 {
		options.Writers = 2
	}
	open := openMySQL
	if u.Engine() == SQLite {
		open = openSQLite
	}
	db := &DB{url: u}
	if err := open(ctx, db, options); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", u, Classify(err)), db.Close())
	}
	return db, nil
}

// URL returns where the database is.
func (db *DB) URL() URL { return db.url }

// Now returns an SQL expression for the database's time, in microseconds since
// the Unix epoch. Instances agree on it whatever their own clocks say.
func (db *DB) Now() string { return db.dialect.now() }

// Read runs the queries in order. Each sees all that was committed before it began.
func (db *DB) Read(ctx context.Context, queries ...Query) error {
	return Classify(db.dialect.read(ctx, runnable(queries)))
}

// Write runs fn in a transaction and commits it, unless fn fails.
//
// An Unavailable fault may mean that only the reply to COMMIT was lost, so
// whatever is retried must be safe to apply twice.
func (db *DB) Write(ctx context.Context, fn func(*Tx) error) (err error) {
	s, err := db.dialect.begin(ctx)
	if err != nil {
		return Classify(err)
	}
	committed := false
	tx := &Tx{session: s}
	defer func() {
		s.end(committed)
		db.disk.note(tx, err)
	}()

	if err := fn(tx); err != nil {
		return err
	}
	tx.Queue("COMMIT")
	err = s.send(ctx, tx.take(), nil)
	committed = err == nil
	if committed && tx.erases && db.scrubber != nil {
		db.scrubber.schedule()
	}
	return Classify(err)
}

// Close closes every connection.
func (db *DB) Close() error {
	if db.scrubber != nil {
		db.scrubber.close()
	}
	var errs []error
	if db.dialect != nil {
		errs = append(errs, db.dialect.close())
	}
	for _, pool := range []*sql.DB{db.readers, db.writers} {
		if pool != nil {
			errs = append(errs, pool.Close())
		}
	}
	if db.url.Engine() == MySQL {
		return nil // All that can fail is saying goodbye to a server that has gone, which loses nothing.
	}
	return errors.Join(errs...)
}

func sized(pool *sql.DB, connections int) *sql.DB {
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	return pool
}
