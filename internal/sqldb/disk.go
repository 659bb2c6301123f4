package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/gaojian/gaojian/internal/diskspace"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// A local disk with less room than this counts as full.
	leastRoom = 1 << 20
	// A server's disk is known only by what it refuses, and some writes still fit in a full one. It counts
	// as full for leastFullTime after a refusal, and then until it stores a row or mostFullTime has passed.
	leastFullTime = 5 * time.Second
	mostFullTime  = 5 * time.Minute
	// A commit that has taken this long is stalled.
	longCommit = 3 * time.Second
)

// ErrDiskFull is an outage that lasts until there is room. Classify makes it match ErrUnavailable too.
var ErrDiskFull = &fault.Error{
	Code: fault.Unavailable, Reason: "DISK_FULL", RetryAfter: time.Second,
	Message: "the disk is full, so the database stores nothing; try again once its operator has made room",
}

// ErrStalled is all that a client can see of a full disk under MySQL's binary log, for which it waits without an error.
var ErrStalled = fault.New(fault.Unavailable, "STORE_STALLED",
	"the database's commits hang, as MySQL's do when the disk is full under its binary log; see its error log")

// outage is a cause that matches ErrUnavailable without repeating its message.
type outage struct{ error }

func (outage) Is(target error) bool { return errors.Is(ErrUnavailable, target) }

func (o outage) Unwrap() error { return o.error }

// MySQL's errors for a failed write quote the system's, which is 28 for no space and 122 for a quota.
var noSpace = regexp.MustCompile(`(?i)\b(error|errno|errcode):? (28|122)\b`)

func isDiskFull(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return hasNumber(e, erDiskFull, erTableFull, erNoRoomForTable) ||
			hasNumber(e, erFileWrite, erCannotCreateFile, erCannotCreateTable, erCannotCreateDatabase, erWrite, erEngine, erCommit, erSchemaDirectory) &&
				noSpace.MatchString(e.Message)
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE // The log's index could not grow.
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// diskRecord is what a database's transactions have shown of its disk.
type diskRecord struct {
	refused atomic.Pointer[time.Time] // when it was last full
	failing atomic.Bool               // a write has met an outage, and no row has been stored since
}

func (r *diskRecord) note(tx *Tx, err error) {
	switch {
	case err == nil && tx.storesRows:
		r.failing.Store(false)
	case errors.Is(err, ErrUnavailable):
		r.failing.Store(true)
		if errors.Is(err, ErrDiskFull) {
			r.refused.Store(new(time.Now()))
		}
	}
}

// CheckDisk returns ErrDiskFull or ErrStalled while the database's disk is full. It asks a server only while writes fail.
func (db *DB) CheckDisk(ctx context.Context) error {
	if db.url.Engine() == SQLite {
		return CheckDirectory(filepath.Dir(db.url.File()))
	}
	failing := db.disk.failing.Load()
	if refused := db.disk.refused.Load(); refused != nil {
		if age := time.Since(*refused); age < leastFullTime || failing && age < mostFullTime {
			return ErrDiskFull.Because(fmt.Errorf("%s refused a write %s ago", db.url, age.Round(time.Second)))
		}
	}
	if !failing || db.vitess {
		return nil
	}
	if waited, err := db.longestCommit(ctx); err == nil && waited >= longCommit {
		return ErrStalled.Because(fmt.Errorf("a commit to %s has waited for %s", db.url, waited))
	}
	return nil // A server that does not answer says nothing of its disk.
}

// longestCommit returns how long the oldest commit to a MySQL database has been under way. Any account
// sees its own sessions, and one stays in its commit after its client has given up.
func (db *DB) longestCommit(ctx context.Context) (longest time.Duration, err error) {
	// The same list in information_schema needs a temporary table, for which a full disk has no room.
	err = db.Read(ctx, Select(func(rows *sql.Rows) error {
		var (
			database, state sql.NullString
			seconds         sql.NullInt64
			other           sql.RawBytes
		)
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		wanted, into := map[string]any{"db": &database, "State": &state, "Time": &seconds}, make([]any, len(columns))
		for i, column := range columns {
			into[i] = cmp.Or(wanted[column], any(&other))
		}
		err = rows.Scan(into...)
		if database.String == db.url.Name() && state.String == "waiting for handler commit" {
			longest = max(longest, time.Duration(seconds.Int64)*time.Second)
		}
		return err
	}, "SHOW PROCESSLIST"))
	return longest, err
}

// CheckDirectory returns ErrDiskFull while a directory's disk is full.
func CheckDirectory(directory string) error {
	if space, known := diskspace.Of(directory); known && space.Free < leastRoom {
		return ErrDiskFull.Because(fmt.Errorf("%s has %d KiB free", directory, space.Free>>10))
	}
	return nil
}
