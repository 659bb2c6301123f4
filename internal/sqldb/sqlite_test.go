package sqldb_test

import (
	"database/sql"
	"fmt"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAReadDoesNotQueueAgainBetweenItsQueries(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	synctest.Test(t, func(t *testing.T) {
		db, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true, Readers: 1})
		testenv.OK(t, err)
		testenv.Close(t, db)
		var (
			order []string
			other errgroup.Group
		)
		startOther := sqldb.Select(func(*sql.Rows) error {
			other.Go(func() error { return db.Read(t.Context(), sqldb.Select(sqldb.Append(&order), "SELECT 'other'")) })
			synctest.Wait()
			return nil
		}, "SELECT 1")
		testenv.OK(t, db.Read(t.Context(), startOther, sqldb.Select(sqldb.Append(&order), "SELECT 'own'")))
		testenv.OK(t, other.Wait())
		testenv.Equal(t, "the order", fmt.Sprint(order), "[own other]")
	})
}
