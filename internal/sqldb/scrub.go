package sqldb

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/wake"
)

const (
	// scrubDelay lets one scrub serve all the commits of this long.
	scrubDelay = time.Second
	// A scrub is followed by a rest of so many times its own length.
	scrubRestFactor = 5
	// Writes wait while a scrub waits for readers. It first waits briefly, and longer each time that it fails.
	firstScrubPatience = 50 * time.Millisecond
	lastScrubPatience  = 400 * time.Millisecond
)

var errLogInUse = fault.New(fault.Unavailable, "LOG_IN_USE", "the write-ahead log cannot be emptied; end the long read that some program has open on the file")

// Erases says that the transaction deletes what must not stay in the database's files.
// On SQLite, a scrub follows its commit within seconds.
func (tx *Tx) Erases() { tx.erases = true }

// Scrub removes from an SQLite database's files what has been deleted from its tables.
// It does nothing on a server, whose files are its operator's.
func (db *DB) Scrub(ctx context.Context) error {
	if db.scrubber == nil {
		return nil
	}
	return db.scrubber.scrub(ctx, lastScrubPatience)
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

// scrubber scrubs an SQLite database in the background, when that is due.
type scrubber struct {
	db     *DB
	sqlite *sqliteDialect
	due    chan struct{}
	stop   context.CancelFunc
	done   chan struct{}
	stuck  atomic.Pointer[error] // why scrubs fail, once even the most patient has
}

func (s *scrubber) start(ctx context.Context) {
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.due, s.done = make(chan struct{}, 1), make(chan struct{})
	s.schedule() // The last process may have ended between an erasure and its scrub.
	go s.run(ctx)
}

func (s *scrubber) schedule() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

func (s *scrubber) close() {
	s.stop()
	<-s.done
}

func (s *scrubber) run(ctx context.Context) {
	defer close(s.done)
	patience := firstScrubPatience
	for {
		select {
		case <-s.due:
		case <-ctx.Done():
			return
		}
		if wake.Sleep(ctx, scrubDelay) != nil {
			return
		}
		select {
		case <-s.due: // This scrub serves the commits made meanwhile too.
		default:
		}

		began := time.Now()
		if err := s.scrub(ctx, patience); err != nil {
			if patience == lastScrubPatience {
				s.stuck.Store(&err)
			}
			patience = min(2*patience, lastScrubPatience)
			s.schedule()
		} else {
			s.stuck.Store(nil)
			patience = firstScrubPatience
		}
		if wake.Sleep(ctx, scrubRestFactor*time.Since(began)) != nil {
			return
		}
	}
}

// scrub empties the log first, since that is quick and holds the most.
func (s *scrubber) scrub(ctx context.Context, patience time.Duration) error {
	if err := s.sqlite.emptyLog(ctx, patience); err != nil {
		return Classify(err)
	}
	if wiped, err := s.db.wipeUnallocated(ctx); err != nil || !wiped {
		return err
	}
	return Classify(s.sqlite.emptyLog(ctx, patience))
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
