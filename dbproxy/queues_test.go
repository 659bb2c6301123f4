package dbproxy

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// A claim costs the same however long the line is only if it reads the index in order.
func TestTheNextInLineIsFoundWithoutSorting(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		db, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true})
		testenv.OK(t, err)
		testenv.Close(t, db)
		testenv.OK(t, db.Migrate(t.Context(), ddl.Shard, 0))
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
			for id := range 2000 {
				tx.Insert(queuesTable, 0, id, "encode", 2, -id%3, id, 1, 0)
			}
			return nil
		}))

		var plan strings.Builder
		explain := map[sqldb.Engine]string{sqldb.SQLite: "EXPLAIN QUERY PLAN ", sqldb.MySQL: "EXPLAIN "}[u.Engine()]
		testenv.OK(t, db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
			columns, _ := rows.Columns()
			cells := make([]any, len(columns))
			for i := range cells {
				cells[i] = new(sql.NullString)
			}
			err := rows.Scan(cells...)
			fmt.Fprintln(&plan, cells...)
			return err
		}, explain+selectQueues+nextInQueue, 0, 0, 2, "encode", 32)))
		if text := strings.ToLower(plan.String()); !strings.Contains(text, "queues_line") || strings.Contains(text, "sort") || strings.Contains(text, "b-tree") {
			t.Errorf("the plan is %s", text)
		}
	})
}
