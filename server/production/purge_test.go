package production_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// tablesHolding searches every cell of a MySQL store's databases.
func tablesHolding(t *testing.T, db *sqldb.DB, text string) (holding []string) {
	t.Helper()
	columns := map[string][]string{}
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
		var table, column string
		err := rows.Scan(&table, &column)
		columns[table] = append(columns[table], "CAST(`"+column+"` AS BINARY)")
		return err
	}, "SELECT CONCAT(table_schema, '.', table_name), column_name FROM information_schema.columns WHERE table_schema LIKE ?", db.URL().Name()+"%")))

	for table, cells := range columns {
		err := db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
			var row []byte
			err := rows.Scan(&row)
			if bytes.Contains(row, []byte(text)) {
				holding = append(holding, table)
			}
			return err
		}, "SELECT CONCAT_WS('', "+strings.Join(cells, ", ")+") FROM "+table))
		if !sqldb.IsNoTable(err) { // A read model may drop an old build meanwhile.
			testenv.OK(t, err)
		}
	}
	slices.Sort(holding)
	return slices.Compact(holding)
}

func TestAPurgedTitleIsInNoMySQLTableAndNoSearchIndex(t *testing.T) {
	t.Parallel()
	const secret = "zqsecrettitle"
	store, ok := testenv.MySQL(t), changed(t)
	ctl := dbproxytest.Open(t, store).Control()
	elastictest.Open(t, ctl.ID())
	s := servertest.Start(t, store, func(c *server.Config) { c.Search, c.SearchShards = elastictest.URL(t).String(), elastictest.Shards })

	creator := s.Creator(7)
	req := draft(secret, secret+".mp4")
	req.RequestId = "kept in a receipt"
	a := ok(s.Archives.SubmitArchive(creator, req))
	ok(s.Archives.ReviewArchive(s.As(auth.Reviewer), approval(a)))
	s.Verify()

	indexes := "/gaojian-" + strings.ToLower(string(ctl.ID())) + "*"
	holders := func(want int) func() error {
		return func() error {
			elastictest.Do(t, "POST "+indexes+"/_refresh", "")
			holding := tablesHolding(t, ctl.DB(), secret)
			if strings.Contains(elastictest.Do(t, "GET "+indexes+"/_search?size=100", ""), secret) {
				holding = append(holding, "the search index")
			}
			if len(holding) != want {
				return fmt.Errorf("the title is in %v, and should be in %d places", holding, want)
			}
			return nil
		}
	}
	testenv.Eventually(t, holders(3)) // the shard's texts, the C side and the list

	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: a.GetBvid()}))
	ok(s.Archives.PurgeArchive(creator, &apiv1.PurgeArchiveRequest{Id: a.GetBvid()}))
	testenv.Eventually(t, holders(0))
	s.Verify()
}
