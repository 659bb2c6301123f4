package list

import (
	"database/sql"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
)

// No list may read beyond one creator's rows, and the usual ones may not even sort those.
func TestQueryPlans(t *testing.T) {
	e, err := OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, e)
	plan := func(statement string, args []any) (steps string) {
		testenv.OK(t, e.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
			var (
				ignored int
				step    string
			)
			err := rows.Scan(&ignored, &ignored, &ignored, &step)
			steps += step + "\n"
			return err
		}, "EXPLAIN QUERY PLAN "+statement, args...)))
		return steps
	}

	for name, test := range map[string]struct {
		change      func(*Query)
		page, sizes string
		sortsRows   bool
	}{
		"first page":    {func(*Query) {}, "list_rows USING PRIMARY KEY (build=? AND mid=?)", "list_tabs USING PRIMARY KEY (build=? AND mid=?)", false},
		"later page":    {func(q *Query) { q.After = &Anchor{1, 1} }, "(build=? AND mid=? AND (created_at,aid)<(?,?))", "list_tabs", false},
		"one tab":       {func(q *Query) { q.Tab = apiv1.Tab_TAB_FAILED }, "list_rows_tab (build=? AND mid=? AND tab=?)", "list_tabs", false},
		"dates":         {func(q *Query) { q.CreatedAfter = 1 }, "(build=? AND mid=? AND created_at>?)", "(build=? AND mid=? AND created_at>?)", false},
		"search":        {func(q *Query) { q.Terms = []string{"a", "b"} }, "PRIMARY KEY (build=? AND mid=?)", "PRIMARY KEY (build=? AND mid=?)", false},
		"an aid":        {func(q *Query) { q.Terms, q.AID = []string{"1"}, 1 }, "(build=? AND mid=?)", "(build=? AND mid=?)", false},
		"by views":      {func(q *Query) { q.Key = "view" }, "list_rows_view (build=? AND mid=?)", "list_tabs", false},
		"some by views": {func(q *Query) { q.Key, q.CategoryID = "view", 1 }, "PRIMARY KEY (build=? AND mid=?)", "PRIMARY KEY (build=? AND mid=?)", true},
		"by coins":      {func(q *Query) { q.Key = "coin" }, "PRIMARY KEY (build=? AND mid=?)", "list_tabs", true},
	} {
		t.Run(name, func(t *testing.T) {
			q := Query{Filter: Filter{MID: 7}, Tab: apiv1.Tab_TAB_ALL, Key: CreatedAt, Descending: true, Limit: 21}
			test.change(&q)
			page, sizes := plan(q.pageSQL(1, 1)), plan(q.sizesSQL(1))
			rows, docs, _ := strings.Cut(page, "SCAN (subquery")
			if !strings.Contains(rows, test.page) || strings.Contains(rows, "TEMP B-TREE") != test.sortsRows || !strings.Contains(docs, "(rowid=?)") {
				t.Errorf("the page's plan is\n%s", page)
			}
			if !strings.Contains(sizes, test.sizes) {
				t.Errorf("the sizes' plan is\n%s", sizes)
			}
		})
	}
}

func TestNoTwoBuildsShareTheirDocuments(t *testing.T) {
	e, err := OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, e)
	first, twin := projections.Builds{Current: 5}, projections.Builds{Current: 5 + slots}
	testenv.OK(t, e.Arrange(t.Context(), projections.Builds{}, first))
	testenv.Is(t, e.Arrange(t.Context(), first, projections.Builds{Current: 5, Next: twin.Current}), projections.ErrOvertaken)

	testenv.OK(t, e.Apply(t.Context(), projections.Checkpoint{Build: 5}.Next()))
	testenv.OK(t, projections.Discard(t.Context(), e, 5))
	testenv.Is(t, e.Arrange(t.Context(), projections.Builds{}, twin), projections.ErrOvertaken)
	_, err = e.Sweep(t.Context())
	testenv.OK(t, err)
	testenv.OK(t, e.Arrange(t.Context(), projections.Builds{}, twin))
	testenv.Equal(t, "the largest aid fits", idgen.MaxAID>>aidBits, 0)
}
