// Package ddltest gives tests a Vitess keyspace that routes the shards' tables.
package ddltest

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Vitess returns the URL of the test keyspace, emptied. A keyspace cannot be made
// through vtgate, so tests of every package take turns: it is this one's until it ends.
// The test must have no parallel subtests: those that wait for their turn could leave them no slot.
func Vitess(t testing.TB) sqldb.URL {
	t.Helper()
	u, err := sqldb.ParseURL(testenv.Require(t, testenv.VitessVar))
	testenv.OK(t, err)
	turn := flock.New(filepath.Join(os.TempDir(), "gaojian-test-vitess.lock"))
	testenv.OK(t, turn.Lock())
	testenv.Close(t, turn)

	config, err := u.MySQLConfig()
	testenv.OK(t, err)
	keyspace, err := sql.Open("mysql", config.FormatDSN())
	testenv.OK(t, err)
	defer keyspace.Close()
	// Dropping tables on eight shards is slow, so they stay for as long as they are of this schema.
	stamp := filepath.Join(os.TempDir(), "gaojian-test-vitess.schema")
	steps := ddl.Shard.Steps(sqldb.MySQL)
	schema := fmt.Sprint(sqldb.VersionsDDL, steps.Statements())
	last, _ := os.ReadFile(stamp)
	for _, table := range column(t, keyspace, "SHOW TABLES") {
		// Vitess refuses to delete more than 10,000 rows at once.
		if _, err := keyspace.ExecContext(t.Context(), "DELETE FROM "+table); err != nil || string(last) != schema { //nolint:gosec // The name is the keyspace's own.
			execute(t, keyspace, "DROP TABLE "+table)
		}
	}
	testenv.OK(t, os.WriteFile(stamp, []byte(schema), 0o600))

	// A Vitess that is older than the working tree learns of its new tables.
	routed := column(t, keyspace, "SHOW VSCHEMA TABLES")
	for _, table := range steps.Tables() {
		if !slices.Contains(routed, table) {
			execute(t, keyspace, "ALTER VSCHEMA ON "+table+" ADD VINDEX by_shard (shard)")
		}
	}
	return u
}

func execute(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(context.Background(), statement)
	testenv.OK(t, err)
}

func column(t testing.TB, db *sql.DB, query string) (values []string) {
	t.Helper()
	rows, err := db.QueryContext(context.Background(), query)
	testenv.OK(t, err)
	defer rows.Close()
	for rows.Next() {
		testenv.OK(t, sqldb.Append(&values)(rows))
	}
	testenv.OK(t, rows.Err())
	return values
}
