package mapping

import (
	"context"
	"database/sql"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Unread is a column of a mapped table, or a table that refers to a mapped one, which
// the mapping neither reads nor ignores. For all that we know, it hides some archives.
type Unread struct {
	Name string // as the mapping's ignore list takes it
	Note string // a column's type, or how a table refers
}

// FindUnread returns the unread columns, and then the unread tables.
func FindUnread(ctx context.Context, on Session, m Mapping) ([]Unread, error) {
	schema, err := Describe(ctx, on)
	if err != nil {
		return nil, err
	}
	var unread []Unread
	for _, t := range m.Tables() {
		mapped := slices.Collect(maps.Values(t.Columns))
		for _, c := range schema[t.Table].Columns {
			if !containsFold(mapped, c.Name) {
				unread = append(unread, Unread{Name: c.String(), Note: c.Definition})
			}
		}
	}
	referrers, err := schema.referrers(ctx, on, m)
	if err != nil {
		return nil, err
	}
	for _, table := range slices.Sorted(maps.Keys(referrers)) {
		unread = append(unread, Unread{Name: table, Note: "a table that refers to archives by " + referrers[table]})
	}
	return slices.DeleteFunc(unread, func(u Unread) bool { return containsFold(m.Ignore, u.Name) }), nil
}

// workCopy matches the copies of a table that gh-ost and pt-online-schema-change make, and captures its name.
var workCopy = regexp.MustCompile(`^_+(.+)_(?:gho|del|new|old)$`)

// referrers returns the other tables that refer to a mapped one, each with a column by which it does.
// A table of another database is found only by its foreign key, and is named DATABASE.TABLE.
func (s Schema) referrers(ctx context.Context, on Session, m Mapping) (map[string]string, error) {
	var mapped, idNames []string
	for _, t := range m.Tables() {
		mapped = append(mapped, t.Table)
		idNames = append(idNames, t.Table+"_id", t.Columns[AID], t.Columns[CID])
	}
	referrers := map[string]string{}
	for _, t := range s {
		for _, c := range slices.Backward(t.Columns) {
			if idName.MatchString(c.Name) || containsFold(idNames, c.Name) && !strings.EqualFold(c.Name, "id") {
				referrers[t.Name] = c.Name
			}
		}
	}
	err := Query(ctx, on, func(rows *sql.Rows) error {
		var table, column, parent string
		err := rows.Scan(&table, &column, &parent)
		if slices.Contains(mapped, parent) {
			referrers[table] = column
		}
		return err
	}, `SELECT IF(table_schema = DATABASE(), table_name, CONCAT(table_schema, '.', table_name)), column_name, referenced_table_name
		FROM information_schema.key_column_usage WHERE referenced_table_schema = DATABASE()`)
	maps.DeleteFunc(referrers, func(table, _ string) bool {
		return slices.Contains(mapped, table) || slices.Contains(mapped, workCopy.ReplaceAllString(table, "$1"))
	})
	return referrers, err
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
