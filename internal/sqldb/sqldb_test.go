package sqldb_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestURLHidesPassword(t *testing.T) {
	for _, text := range []string{"mysql://u:secret@h/db", "mysql://u:secret%@h/db", "pg://u:secret@h/db"} {
		u, err := sqldb.ParseURL(text)
		shown := fmt.Sprintf("%v %#v %v", u, u, err)
		testenv.Equal(t, shown, strings.Contains(shown, "secret"), false)
	}
}

func open(t *testing.T, u sqldb.URL) *sqldb.DB {
	t.Helper()
	db, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.Close(t, db)
	return db
}

func TestSQLiteIsDurable(t *testing.T) {
	var (
		mode                            string
		version                         string
		sync, full, major, minor, patch int
	)
	testenv.OK(t, open(t, testenv.SQLite(t)).Write(t.Context(), func(tx *sqldb.Tx) error {
		return tx.Read(t.Context(), sqldb.Select(sqldb.Into(&mode, &sync, &full, &version),
			"SELECT journal_mode, synchronous, fullfsync, sqlite_version() FROM pragma_journal_mode, pragma_synchronous, pragma_fullfsync"))
	}))
	testenv.Equal(t, "journal_mode", mode, "wal")
	testenv.Equal(t, "synchronous", sync, 2)
	testenv.Equal(t, "fullfsync", full, 1)
	_, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	testenv.OK(t, err)
	testenv.Equal(t, version+" is at least 3.51.3", major*1e6+minor*1e3+patch >= 3_051_003, true)
}

func TestFailedWriteAndNewerSchema(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		db := open(t, u)
		write := func(statements ...string) error {
			return db.Write(t.Context(), func(tx *sqldb.Tx) error {
				for _, statement := range statements {
					tx.Queue(statement)
				}
				return nil
			})
		}
		testenv.OK(t, db.Migrate(t.Context(), ddl.Control, 0))
		const insert, upgrade = "INSERT INTO schema_versions (shard, part, version) VALUES (0, 'x', 1)", "UPDATE schema_versions SET version = 999, oldest = 999"
		testenv.Is(t, write(upgrade, insert, insert), sqldb.ErrDuplicate)
		testenv.OK(t, write(insert))
		testenv.OK(t, db.Migrate(t.Context(), ddl.Control, 0))
		testenv.OK(t, write(upgrade))
		testenv.Equal(t, "reason", fault.From(db.Migrate(t.Context(), ddl.Control, 0)).Reason, "STORE_TOO_NEW")
	})
}
