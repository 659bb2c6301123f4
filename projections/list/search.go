package list

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// conditions is a WHERE clause in the making.
type conditions struct {
	sql  []string
	args []any
}

func (c *conditions) add(sql string, args ...any) {
	c.sql, c.args = append(c.sql, sql), append(c.args, args...)
}

func (c *conditions) String() string { return strings.Join(c.sql, " AND ") }

// where matches terms as plain substrings of one creator's rows. A full-text
// index would take a run of Chinese for one word, or ignore short terms.
func (f Filter) where(build projections.Build) *conditions {
	c := new(conditions)
	c.add("build = ? AND mid = ?", build, f.MID)
	if f.CategoryID != 0 {
		c.add("category_id = ?", f.CategoryID)
	}
	if f.Visibility != apiv1.Visibility_VISIBILITY_UNSPECIFIED {
		c.add("visibility = ?", f.Visibility)
	}
	if f.CreatedAfter != 0 {
		c.add("created_at >= ?", f.CreatedAfter)
	}
	if f.CreatedBefore != 0 {
		c.add("created_at < ?", f.CreatedBefore)
	}
	switch len(f.Terms) {
	case 0:
	case 1:
		c.add("(aid = ? OR instr(search, ?))", f.AID, f.Terms[0])
	default:
		others, _ := json.Marshal(f.Terms[1:]) // Strings always encode.
		c.add("instr(search, ?) AND NOT EXISTS (SELECT 1 FROM json_each(?) WHERE NOT instr(search, value))", f.Terms[0], string(others))
	}
	return c
}

// Search implements Engine.
func (e *Embedded) Search(ctx context.Context, q Query) (page Page, err error) {
	readSize := func(rows *sql.Rows) error {
		var (
			tab  apiv1.Tab
			size int
		)
		err := rows.Scan(&tab, &size)
		page.Sizes[tab] = size
		return err
	}
	readArchive := func(rows *sql.Rows) error {
		var doc sql.RawBytes
		if err := rows.Scan(&doc); err != nil {
			return err
		}
		page.Archives = append(page.Archives, new(apiv1.Archive))
		return proto.Unmarshal(doc, page.Archives[len(page.Archives)-1])
	}
	err = e.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		page = Page{Sizes: map[apiv1.Tab]int{}}
		sizes, sizesArgs := q.sizesSQL(build)
		archives, archivesArgs := q.pageSQL(build)
		return []sqldb.Query{sqldb.Select(readSize, sizes, sizesArgs...), sqldb.Select(readArchive, archives, archivesArgs...)}
	})
	return page, err
}

func (f Filter) sizesSQL(build projections.Build) (string, []any) {
	where := f.where(build)
	if len(where.sql) == 1 {
		return "SELECT tab, size FROM list_tabs WHERE " + where.String(), where.args
	}
	// The plus keeps the planner on the creator's rows, which lie together.
	return "SELECT tab, COUNT(*) FROM list_rows WHERE " + where.String() + " GROUP BY +tab", where.args
}

// pageSQL fetches documents only for the rows that survive the limit.
func (q Query) pageSQL(build projections.Build) (string, []any) {
	where := q.where(build)
	direction, beyond := "ASC", ">"
	if q.Descending {
		direction, beyond = "DESC", "<"
	}
	if q.Tab == apiv1.Tab_TAB_ALL {
		where.add("tab != ?", apiv1.Tab_TAB_TRASH)
	} else {
		where.add("tab = ?", q.Tab)
	}
	if q.After != nil {
		where.add(fmt.Sprintf("(%q, aid) %s (?, ?)", q.Key, beyond), q.After.Value, q.After.AID)
	}
	order := fmt.Sprintf("ORDER BY place %[1]s, aid %[1]s", direction)
	return fmt.Sprintf("SELECT doc FROM (SELECT %q AS place, build, aid FROM list_rows WHERE %s %s LIMIT ?) CROSS JOIN list_docs ON id = %s %s",
		q.Key, where, order, docID, order), append(where.args, q.Limit)
}
