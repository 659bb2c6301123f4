package list

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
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
func (e *Embedded) Search(ctx context.Context, q Query) (Page, error) {
	return ReadPage(ctx, q, func(q Query, largest int) (Hits, error) { return e.fetch(ctx, q, largest) })
}

func (e *Embedded) fetch(ctx context.Context, q Query, largest int) (page Hits, err error) {
	var sizes tabSizes
	if len(q.Terms) == 0 {
		err = e.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
			return []sqldb.Query{sizes.query(q.Filter, build), q.selectPage(&page, build, largest)}
		})
	} else {
		// Counting the matches reads all of the creator's rows, and shows between which of them the page lies.
		err = e.ReadServed(ctx, func(build projections.Build) []sqldb.Query { return []sqldb.Query{sizes.query(q.Filter, build)} })
		if err == nil && sizes.first.Valid {
			q.CreatedAfter, q.CreatedBefore = sizes.first.V, sizes.last.V+1
			err = e.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
				return []sqldb.Query{q.selectPage(&page, build, largest)}
			})
		}
	}
	page.Sizes = map[apiv1.Tab]int{}
	for i, tab := range tabs {
		page.Sizes[tab] = sizes.of[i]
	}
	return page, err
}

var tabs = [...]apiv1.Tab{apiv1.Tab_TAB_IN_PROGRESS, apiv1.Tab_TAB_PUBLISHED, apiv1.Tab_TAB_FAILED, apiv1.Tab_TAB_TRASH, apiv1.Tab_TAB_DRAFT}

// tabSizes is how many archives a filter picks in each of tabs and, if it counted them, when the first and the last were created.
type tabSizes struct {
	of          [len(tabs)]int
	first, last sql.Null[eventlog.Time]
}

func (s *tabSizes) query(f Filter, build projections.Build) sqldb.Query {
	statement, args := f.sizesSQL(build)
	return sqldb.Select(sqldb.Into(&s.of[0], &s.of[1], &s.of[2], &s.of[3], &s.of[4], &s.first, &s.last), statement, args...)
}

// byTab returns SQL columns with an aggregate for each of tabs. GROUP BY is avoided, since it would sort the rows.
func byTab(aggregate string) (columns string) {
	for _, tab := range tabs {
		columns += fmt.Sprintf("IFNULL(%s FILTER (WHERE tab = %d), 0), ", aggregate, tab)
	}
	return columns
}

var (
	storedSizes  = "SELECT " + byTab("SUM(size)") + "NULL, NULL FROM list_tabs WHERE "
	countedSizes = "SELECT " + byTab("COUNT(*)") + "MIN(created_at), MAX(created_at) FROM list_rows WHERE "
)

func (f Filter) sizesSQL(build projections.Build) (string, []any) {
	where := f.where(build)
	if len(where.sql) == 1 {
		return storedSizes + where.String(), where.args
	}
	return countedSizes + where.String(), where.args
}

func (q Query) selectPage(into *Hits, build projections.Build, largest int) sqldb.Query {
	into.Archives = make([]Hit, 0, q.Limit)
	var (
		size int64
		doc  []byte
	)
	statement, args := q.pageSQL(build, largest)
	return sqldb.Select(func(rows *sql.Rows) error {
		err := rows.Scan(&size, &doc)
		into.Archives = append(into.Archives, Hit{Size: int(size), Encoded: doc})
		return err
	}, statement, args...)
}

// pageSQL fetches documents only for the rows that survive the limit. SQLite knows a document's length without reading it.
func (q Query) pageSQL(build projections.Build, largest int) (string, []any) {
	where := q.where(build)
	key := strconv.Quote(string(q.Key))
	if len(where.sql) > 1 && q.Key != CreatedAt {
		key = "+" + key // Walking a counter's index for the few rows that pass a filter costs more than reading them all.
	}
	direction, beyond := "ASC", ">"
	if q.Descending {
		direction, beyond = "DESC", "<"
	}
	if q.Tab == apiv1.Tab_TAB_ALL {
		where.add("tab != ? AND tab != ?", apiv1.Tab_TAB_TRASH, apiv1.Tab_TAB_DRAFT)
	} else {
		where.add("tab = ?", q.Tab)
	}
	if q.After != nil {
		where.add(fmt.Sprintf("(%s, aid) %s (?, ?)", key, beyond), q.After.Value, q.After.AID)
	}
	order := fmt.Sprintf("ORDER BY place %[1]s, aid %[1]s", direction)
	return fmt.Sprintf("SELECT length(doc), CASE WHEN length(doc) <= ? THEN doc END"+
		" FROM (SELECT %s AS place, build, aid FROM list_rows WHERE %s %s LIMIT ? OFFSET ?) CROSS JOIN list_docs ON id = %s %s",
		key, where, order, docID, order), append(append([]any{largest}, where.args...), q.Limit, q.Skip)
}
