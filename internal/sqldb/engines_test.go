package sqldb_test

import (
	"bytes"
	"database/sql"
	"errors"
	"slices"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func migrated(t *testing.T, u sqldb.URL, parts ...sqldb.Schema) *sqldb.DB {
	t.Helper()
	db, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.Close(t, db)
	for _, part := range parts {
		testenv.OK(t, db.Migrate(t.Context(), part, 0))
	}
	return db
}

func TestBothEnginesHaveTheSameColumns(t *testing.T) {
	t.Parallel()
	columns := func(u sqldb.URL, query string) (names []string) {
		db := migrated(t, u, ddl.Shard, ddl.Control)
		testenv.OK(t, db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
			var table, column string
			err := rows.Scan(&table, &column)
			names = append(names, table+"."+column)
			return err
		}, query)))
		slices.Sort(names)
		return names
	}
	mysql := columns(testenv.MySQL(t), "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE()")
	sqlite := columns(testenv.SQLite(t), "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'")
	if !slices.Equal(mysql, sqlite) || len(mysql) == 0 {
		t.Errorf("MySQL has %v\nSQLite has %v", mysql, sqlite)
	}
}

// Quotes double when escaped, so this passes the 64 MiB that one packet may hold.
func TestATransactionLargerThanAPacketIsAtomic(t *testing.T) {
	t.Parallel()
	db := migrated(t, testenv.MySQL(t), ddl.Shard)
	texts, body := sqldb.NewTable("texts", "shard, position", "body"), bytes.Repeat([]byte("'"), 1<<20)
	write := func(positions ...int) (stored int, err error) {
		err = db.Write(t.Context(), func(tx *sqldb.Tx) error {
			for _, position := range positions {
				tx.Insert(texts, 0, position, body)
			}
			return nil
		})
		testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(&stored), "SELECT COUNT(*) FROM texts")))
		return stored, err
	}
	if stored, err := write(1, 2, 3, 4, 5, 6, 1); stored != 0 || !errors.Is(err, sqldb.ErrDuplicate) {
		t.Fatalf("a transaction that ends in a duplicate stored %d rows and gave %v", stored, err)
	}
	positions := make([]int, 34)
	for i := range positions {
		positions[i] = i
	}
	stored, err := write(positions...)
	testenv.OK(t, err)
	testenv.Equal(t, "rows", stored, len(positions))
}

func TestATransactionOvertakenByAnOnlineAlterMayBeRetried(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), migrated(t, testenv.MySQL(t), ddl.Shard)
	count := func(table string) sqldb.Query {
		return sqldb.Select(sqldb.Into(new(int)), "SELECT COUNT(*) FROM "+table)
	}
	err := db.Write(ctx, func(tx *sqldb.Tx) error {
		testenv.OK(t, tx.Read(ctx, count("head")))
		testenv.OK(t, db.Write(ctx, func(other *sqldb.Tx) error {
			other.Queue("ALTER TABLE texts FORCE, LOCK=NONE")
			return nil
		}))
		return tx.Read(ctx, count("head"), count("texts"))
	})
	testenv.Is(t, err, sqldb.ErrUnavailable)
}
