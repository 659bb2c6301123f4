package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

// The classes of database error. Any other is a bug or damage.
var (
	// ErrUnavailable may pass by itself. A transaction that ends with it may have committed.
	ErrUnavailable = fault.New(fault.Unavailable, "STORE_UNAVAILABLE", "the database is not available; try again")
	ErrMissing     = fault.New(fault.Unavailable, "STORE_MISSING", "the database does not exist")
	ErrDenied      = fault.New(fault.Unavailable, "STORE_DENIED", "the database refused the user or the password")
	ErrDuplicate   = errors.New("a row with that key exists")
)

// The MySQL errors that are told apart by more than their class.
const (
	erFileWrite            = 3
	erCannotCreateFile     = 1004
	erCannotCreateTable    = 1005
	erCannotCreateDatabase = 1006
	erDiskFull             = 1021
	erWrite                = 1026
	erEngine               = 1030
	erNoSuchDatabase       = 1049
	erDuplicateColumn      = 1060
	erDuplicateIndex       = 1061
	erNothingToDrop        = 1091
	erUnknown              = 1105
	erTableFull            = 1114
	erNoSuchTable          = 1146
	erCommit               = 1180
	erUnknownVariable      = 1193
	erInterrupted          = 1317
	erNoRoomForTable       = 3675
	erSchemaDirectory      = 3680
)

var mysqlClasses = map[uint16]error{
	1062: ErrDuplicate,
	1049: ErrMissing,
	1153: ErrTooLarge,
	1044: ErrDenied,      // to the database
	1045: ErrDenied,      // to the server
	1030: ErrUnavailable, // storage engine error
	1040: ErrUnavailable, // too many connections
	1053: ErrUnavailable, // shutting down
	1180: ErrUnavailable, // error during commit
	1203: ErrUnavailable, // too many connections for the user
	1205: ErrUnavailable, // lock wait timeout
	1213: ErrUnavailable, // deadlock
	1226: ErrUnavailable, // the account's own limit on connections
	1317: ErrUnavailable, // query interrupted
	1412: ErrUnavailable, // an online ALTER ended during the transaction
	1927: ErrUnavailable, // connection killed
	2002: ErrUnavailable, // a proxy cannot reach its server
	2003: ErrUnavailable, // the same, over TCP
	2006: ErrUnavailable, // a proxy lost its server
	2013: ErrUnavailable, // the same, during a query
	4031: ErrUnavailable, // idle session ended
}

// Classify wraps a driver's error in its class.
func Classify(err error) error {
	if _, done := errors.AsType[*fault.Error](err); done || err == nil {
		return err
	}
	if isDiskFull(err) {
		return ErrDiskFull.Because(outage{err})
	}
	switch class := classOf(err).(type) { //nolint:errorlint // A class is never wrapped.
	case nil:
		return err
	case *fault.Error:
		return class.Because(err)
	default:
		return errors.Join(class, err)
	}
}

func classOf(err error) error {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		switch {
		case e.Number == erUnknown && vitessOutage.MatchString(e.Message):
			return ErrUnavailable
		case e.Number == erInterrupted && vitessRefusal.MatchString(e.Message):
			return nil
		}
		return mysqlClasses[e.Number]
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() {
		case sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE:
			return ErrDuplicate
		}
		switch e.Code() & 0xff {
		case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR,
			sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_PROTOCOL:
			return ErrUnavailable
		}
		return nil
	}
	if class := tlsClassOf(err); class != nil {
		return class
	}
	for _, lost := range []error{mysql.ErrInvalidConn, driver.ErrBadConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF} {
		if errors.Is(err, lost) {
			return ErrUnavailable
		}
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return ErrUnavailable
	}
	return nil
}

// IsNoTable reports whether err says that a table does not exist.
func IsNoTable(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err) // SQLite has no code for it.
	return ok && strings.Contains(e.Error(), "no such table") || hasNumber(err, erNoSuchTable)
}

// Retry calls fn again while it fails with ErrUnavailable, for as long as patience lasts.
func Retry(ctx context.Context, patience time.Duration, fn func() error) error {
	return retry.Policy{First: 2 * time.Millisecond, Longest: 250 * time.Millisecond, Patience: patience}.Do(ctx, func() error {
		err := fn()
		if errors.Is(err, ErrUnavailable) {
			return retry.Again(err)
		}
		return err
	})
}
