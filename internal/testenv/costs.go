package testenv

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// ManyRows is how many rows each table needs before SteadyCosts can tell a scan from a search.
const ManyRows = 4000

// SteadyCosts fails for each statement that use sends to db whose cost grows with the tables.
// Those that match narrow may search by shard or build alone: they want the first rows, or there are few.
func SteadyCosts(t *testing.T, db *sqldb.DB, narrow *regexp.Regexp, use func()) {
	t.Helper()
	type statement struct {
		sql  string
		args []any
	}
	var (
		mu   sync.Mutex
		sent []statement
	)
	db.Watch(func(sql string, args []any) {
		mu.Lock()
		defer mu.Unlock()
		repeated := len(sent) > 0 && sent[len(sent)-1].sql == sql
		// A read that is cancelled may be followed by a look at the schema.
		if sql != "COMMIT" && !strings.Contains(sql, "schema") && !repeated {
			sent = append(sent, statement{sql, args})
		}
	})
	use()
	Equal(t, "statements were sent", len(sent) > 0, true)

	// The range is taken once, so the checks' own statements are not checked.
	for _, s := range sent {
		var err error
		if db.URL().Engine() == sqldb.SQLite {
			err = checkPlan(t, db, narrow.MatchString(s.sql), s.sql, s.args)
		} else {
			err = checkReads(t, db, s.sql, s.args)
		}
		if err != nil {
			t.Errorf("%s: %v", s.sql, err)
		}
	}
}

var (
	scans       = regexp.MustCompile(`^SCAN \w+( USING .*)?$|TEMP B-TREE`)
	smallTable  = regexp.MustCompile(`^SCAN (builds|checkpoints|limited)$`) // limited is a subquery with a LIMIT
	walksAShard = regexp.MustCompile(`\((shard=\?|build=\?|build=\? AND shard=\?)\)`)
)

func checkPlan(t *testing.T, db *sqldb.DB, narrow bool, statement string, args []any) error {
	t.Helper()
	var errs []error
	OK(t, db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
		var (
			ignored int
			step    string
		)
		err := rows.Scan(&ignored, &ignored, &ignored, &step)
		if scans.MatchString(step) && !smallTable.MatchString(step) || !narrow && walksAShard.MatchString(step) {
			errs = append(errs, errors.New(step))
		}
		return err
	}, "EXPLAIN QUERY PLAN "+statement, args...)))
	return errors.Join(errs...)
}

// checkReads runs a statement and counts the rows that it touches, since MySQL's plans give only estimates.
func checkReads(t *testing.T, db *sqldb.DB, statement string, args []any) error {
	t.Helper()
	var before, after int
	count := func(total *int) sqldb.Query {
		return sqldb.Select(func(rows *sql.Rows) error {
			var n int
			err := rows.Scan(new(string), &n)
			*total += n
			return err
		}, "SHOW SESSION STATUS LIKE 'Handler_read%'")
	}
	undo := errors.New("undo")
	err := db.Write(t.Context(), func(tx *sqldb.Tx) error {
		OK(t, tx.Read(t.Context(), count(&before)))
		if strings.HasPrefix(statement, "SELECT") {
			OK(t, tx.Read(t.Context(), sqldb.Select(func(*sql.Rows) error { return nil }, statement, args...)))
		} else {
			tx.Queue(statement, args...)
		}
		OK(t, tx.Read(t.Context(), count(&after)))
		return undo
	})
	Is(t, err, undo)
	if read := after - before; read > ManyRows/5 {
		return fmt.Errorf("read %d rows", read)
	}
	return nil
}
