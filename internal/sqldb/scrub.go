package sqldb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	// A scrub goes in steps this far apart, and one step serves all the commits before it.
	scrubDelay = time.Second
	// A step wipes 8 MiB, so that a pass over a large file takes a small part of a core and of the disk.
	pagesPerStep = 2048
	// Writes wait while a scrub waits for readers. It first waits briefly, and longer each time that it fails.
	firstScrubPatience = 50 * time.Millisecond
	lastScrubPatience  = 400 * time.Millisecond
)

var errLogInUse = fault.New(fault.Unavailable, "LOG_IN_USE", "the write-ahead log cannot be emptied; end the long read that some program has open on the file")

// Erases says that the transaction deletes what must not stay in the database's files.
// On SQLite, a scrub begins within seconds of its commit.
func (tx *Tx) Erases() { tx.erases = true }

// Scrub removes at once from an SQLite database's files what has been deleted from its tables.
// It does nothing on a server, whose files are its operator's.
func (db *DB) Scrub(ctx context.Context) error {
	if db.scrubber == nil {
		return nil
	}
	if _, err := db.wipePages(ctx, firstRowPage, math.MaxInt64); err != nil {
		return err
	}
	return Classify(db.scrubber.sqlite.emptyLog(ctx, lastScrubPatience))
}

// CheckScrub returns why erased text stays in the database's files, or nil while scrubs succeed.
func (db *DB) CheckScrub() error {
	if db.scrubber == nil {
		return nil
	}
	if err := db.scrubber.stuck.Load(); err != nil {
		return fmt.Errorf("purged text may remain in %s: %w", db.url, *err)
	}
	return nil
}

// scrubber scrubs an SQLite database in the background. The first step after an erasure empties the
// write-ahead log, which holds most of what was erased. A pass over all pages may take many more.
type scrubber struct {
	db     *DB
	sqlite *sqliteDialect
	erased chan struct{}
	stop   context.CancelFunc
	done   chan struct{}
	stuck  atomic.Pointer[error] // why scrubs fail, once even the most patient has

	// The work that is left, which only run touches.
	logDue   bool
	nextPage int64 // of the pass that is under way, or zero
	passDue  bool  // a whole pass has yet to begin since the latest erasure
}

func startScrubber(ctx context.Context, u URL, d *sqliteDialect) *scrubber {
	// With a DB of its own, it is not seen by a test that watches the caller's statements.
	s := &scrubber{db: &DB{url: u, dialect: d}, sqlite: d, erased: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.schedule() // The last process may have ended between an erasure and its scrub.
	go s.run(ctx)
	return s
}

func (s *scrubber) schedule() {
	select {
	case s.erased <- struct{}{}:
	default:
	}
}

func (s *scrubber) close() {
	s.stop()
	<-s.done
}

func (s *scrubber) run(ctx context.Context) {
	defer close(s.done)
	patiences := retry.Backoff(firstScrubPatience, lastScrubPatience)
	for s.awaitStep(ctx) {
		patience := patiences.NextBackOff()
		err := s.step(ctx, patience)
		switch {
		case err == nil:
			s.stuck.Store(nil)
			patiences.Reset()
		case patience == lastScrubPatience:
			s.stuck.Store(&err)
		}
	}
}

// awaitStep waits until there is work and its time has come. It reports false if ctx ends first.
func (s *scrubber) awaitStep(ctx context.Context) bool {
	if !s.logDue && !s.passDue && s.nextPage == 0 {
		select {
		case <-s.erased:
			s.logDue, s.passDue = true, true
		case <-ctx.Done():
			return false
		}
	}
	if retry.Sleep(ctx, scrubDelay) != nil {
		return false
	}
	select {
	case <-s.erased:
		s.logDue, s.passDue = true, true
	default:
	}
	return true
}

func (s *scrubber) step(ctx context.Context, patience time.Duration) (err error) {
	if s.nextPage == 0 && s.passDue {
		s.nextPage, s.passDue = firstRowPage, false
	}
	if s.nextPage != 0 {
		s.nextPage, err = s.db.wipePages(ctx, s.nextPage, pagesPerStep)
		s.logDue = s.logDue || s.nextPage == 0 // The wiped pages replace the old ones when the log is emptied.
	}
	if s.logDue {
		failed := Classify(s.sqlite.emptyLog(ctx, patience))
		s.logDue = failed != nil
		return errors.Join(err, failed)
	}
	return err
}

// emptyLog moves the write-ahead log into the database and truncates it, with the earlier versions of pages that it holds.
func (d *sqliteDialect) emptyLog(ctx context.Context, patience time.Duration) (err error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx = context.WithoutCancel(ctx) // as in send
	wait := func(limit time.Duration) error {
		_, err := d.conn.ExecContext(ctx, fmt.Sprint("PRAGMA busy_timeout = ", limit.Milliseconds()))
		return err
	}
	if err := wait(patience); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, wait(busyTimeout)) }()
	var busy bool
	err = d.conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, new(int), new(int))
	if err == nil && busy {
		return errLogInUse
	}
	return err
}
