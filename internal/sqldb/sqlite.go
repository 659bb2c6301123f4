package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"modernc.org/sqlite"
)

// maxPrepared bounds a statement cache. Statement texts come from our code and
// are few; any beyond the bound are prepared for each use.
const maxPrepared = 512

// busyTimeout is how long a statement waits for a lock that another process holds.
const busyTimeout = 10 * time.Second

// SQLite's own clock has only milliseconds, too few to order one creator's submits.
var registerClock = sync.OnceValue(func() error {
	return sqlite.RegisterScalarFunction("now_micros", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		return time.Now().UnixMicro(), nil
	})
})

type sqliteDialect struct {
	readers prepared
	writer  prepared
	conn    *sql.Conn
	turn    chan struct{} // held by the one transaction on conn
	reading chan struct{} // has a place for each reading connection
}

func openSQLite(ctx context.Context, db *DB, options Options) error {
	if err := errors.Join(registerClock(), ensureFile(db.url.File(), options.Create)); err != nil {
		return err
	}
	synchronous := "FULL"
	if options.Derived {
		synchronous = "NORMAL"
	}
	pool := func(connections int, pragmas ...string) (*sql.DB, error) {
		return db.url.sqlitePool(url.Values{"mode": {"rw"}, "_pragma": pragmas}, connections)
	}

	var err error
	// With secure_delete, what a purge erases does not linger in free pages.
	// Without fullfsync, a sync on macOS leaves the data in the drive's cache.
	db.writers, err = pool(1, "synchronous("+synchronous+")", "fullfsync(1)", "secure_delete(1)",
		"cache_size(-8192)", "wal_autocheckpoint(4096)", "journal_size_limit(67108864)")
	if err != nil {
		return err
	}
	if db.readers, err = pool(options.Readers, "query_only(1)"); err != nil {
		return err
	}
	conn, err := db.writers.Conn(ctx)
	if err != nil {
		return err
	}
	d := &sqliteDialect{
		readers: prepared{on: db.readers}, writer: prepared{on: conn}, conn: conn,
		turn: make(chan struct{}, 1), reading: make(chan struct{}, options.Readers),
	}
	db.dialect = d
	// Changing the journal mode does not wait for another process that is doing the same.
	err = Retry(ctx, 5*time.Second, func() error {
		_, err := conn.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return Classify(err)
	})
	if err == nil {
		db.scrubber = startScrubber(ctx, db.url, d)
	}
	return err
}

func (u URL) sqlitePool(options url.Values, connections int) (*sql.DB, error) {
	options.Set("_busy_timeout", strconv.FormatInt(busyTimeout.Milliseconds(), 10))
	connector, err := sqlite.NewConnector((&url.URL{Scheme: "file", Path: u.public.Path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	return sized(sql.OpenDB(connector), connections), nil
}

// Scratch runs statements and then a query in a new SQLite database in memory.
func Scratch(ctx context.Context, statements []string, query Query) error {
	pool, err := FileURL("scratch").sqlitePool(url.Values{"mode": {"memory"}}, 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, text := range statements {
		if _, err := pool.ExecContext(ctx, text); err != nil {
			return err
		}
	}
	once := prepared{on: pool}
	return errors.Join(once.query(ctx, []Query{query}), once.close())
}

// ensureFile makes a missing database file private to its owner; SQLite gives
// the log files beside it the same mode. An existing file is never opened here,
// because closing any descriptor of a file drops the process's locks on it.
func ensureFile(file string, create bool) error {
	switch _, err := os.Stat(file); {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case !create:
		return ErrMissing.Because(err)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

func (*sqliteDialect) now() string { return "now_micros()" }

func (d *sqliteDialect) close() error {
	d.turn <- struct{}{}
	defer func() { <-d.turn }()
	return errors.Join(d.readers.close(), d.writer.close(), d.conn.Close())
}

// read keeps its place from its first query to its last. The pool alone would queue it again for
// each, so that any number of callers could be holding large results while they waited.
func (d *sqliteDialect) read(ctx context.Context, queries []Query) error {
	select {
	case d.reading <- struct{}{}:
		defer func() { <-d.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return d.readers.query(ctx, queries)
}

func (d *sqliteDialect) begin(ctx context.Context) (session, error) {
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if _, err := d.exec(ctx, []statement{{sql: "BEGIN IMMEDIATE"}}); err != nil {
		<-d.turn
		return nil, err
	}
	return d, nil
}

// The driver starts a goroutine for each statement that can be cancelled, and an
// interrupt would spoil the only writing connection. So a transaction's context
// is consulted between statements instead.
func (d *sqliteDialect) send(ctx context.Context, statements []statement, queries []Query) error {
	if _, err := d.exec(ctx, statements); err != nil {
		return err
	}
	return d.writer.query(context.WithoutCancel(ctx), queries)
}

func (d *sqliteDialect) exec(ctx context.Context, statements []statement) (matched int64, err error) {
	for _, st := range statements {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if matched, err = d.execOne(context.WithoutCancel(ctx), st); err != nil {
			return 0, err
		}
	}
	return matched, nil
}

func (d *sqliteDialect) execOne(ctx context.Context, st statement) (matched int64, err error) {
	if st.table != nil {
		return 0, d.writer.with(ctx, st.table.insert+st.table.row+st.suffix(SQLite), func(stmt *sql.Stmt) error {
			for row := range slices.Chunk(st.args, len(st.table.Columns)) {
				if _, err := stmt.ExecContext(ctx, row...); err != nil {
					return err
				}
			}
			return nil
		})
	}
	text, args := expandLists(st.sql, st.args, sqliteList)
	err = d.writer.with(ctx, text, func(stmt *sql.Stmt) error {
		result, err := stmt.ExecContext(ctx, args...)
		if err == nil {
			matched, err = result.RowsAffected()
		}
		return err
	})
	return matched, err
}

func (d *sqliteDialect) end(committed bool) {
	if !committed {
		// It fails only where SQLite has already rolled back by itself.
		_, _ = d.conn.ExecContext(context.Background(), "ROLLBACK")
	}
	<-d.turn
}

// sqliteList passes a list as one JSON array, so that a statement has one text for all lengths.
func sqliteList(list Values) (string, []any) {
	array := []byte{'['}
	for _, n := range list.numbers {
		array = append(strconv.AppendInt(array, n, 10), ',')
	}
	for _, blob := range list.blobs {
		array = append(hex.AppendEncode(append(array, '"'), blob), '"', ',')
	}
	array[len(array)-1] = ']'
	if len(list.blobs) > 0 {
		return "(SELECT unhex(value) FROM json_each(?))", []any{string(array)}
	}
	return "(SELECT value FROM json_each(?))", []any{string(array)}
}

// prepared caches statements by their text.
type prepared struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	mu    sync.Mutex
	cache map[string]*sql.Stmt
}

func (p *prepared) with(ctx context.Context, text string, use func(*sql.Stmt) error) error {
	p.mu.Lock()
	stmt := p.cache[text]
	p.mu.Unlock()
	if stmt != nil {
		return use(stmt)
	}

	stmt, err := p.on.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	if !p.keep(text, stmt) {
		defer stmt.Close()
	}
	return use(stmt)
}

func (p *prepared) keep(text string, stmt *sql.Stmt) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cache[text] != nil || len(p.cache) >= maxPrepared {
		return false
	}
	if p.cache == nil {
		p.cache = map[string]*sql.Stmt{}
	}
	p.cache[text] = stmt
	return true
}

func (p *prepared) query(ctx context.Context, queries []Query) error {
	for _, q := range queries {
		text, args := expandLists(q.sql, q.args, sqliteList)
		err := p.with(ctx, text, func(stmt *sql.Stmt) error {
			rows, err := stmt.QueryContext(ctx, args...)
			if err != nil {
				return err
			}
			defer rows.Close()
			return q.scan(rows)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *prepared) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, stmt := range p.cache {
		errs = append(errs, stmt.Close())
	}
	p.cache = nil
	return errors.Join(errs...)
}
