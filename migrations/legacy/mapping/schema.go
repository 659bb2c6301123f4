package mapping

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Session is a connection, a pool or a transaction whose time zone is UTC.
type Session interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Query calls row for each row of a query.
func Query(ctx context.Context, on Session, row func(*sql.Rows) error, query string, args ...any) error {
	rows, err := on.QueryContext(ctx, query, args...)
	if err != nil {
		return sqldb.Classify(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return sqldb.Classify(err)
		}
	}
	return sqldb.Classify(rows.Err())
}

// Exec runs a statement.
func Exec(ctx context.Context, on Session, statement string, args ...any) error {
	_, err := on.ExecContext(ctx, statement, args...)
	return sqldb.Classify(err)
}

// Quote returns a table's or a column's name as SQL.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Column is a column of a live table.
type Column struct {
	Table, Name string
	Type        string // such as "int"
	Definition  string // such as "int unsigned"
	Index       int    // in a row of the binlog
	Size        int64  // in characters or whole digits
	Nullable    bool
	Required    bool // an insert must give it
	Indexed     bool // it comes first in an index
	Unique      bool // on its own
	Counted     bool // by AUTO_INCREMENT
}

// Table is a live table.
type Table struct {
	Name, Engine string
	Rows         int64 // an estimate
	Columns      []Column
}

// Schema is the tables of a database that its user can see.
type Schema map[string]Table

// Describe reads the schema of the session's database.
func Describe(ctx context.Context, on Session) (Schema, error) {
	const leads = `SELECT 1 FROM information_schema.statistics s WHERE s.table_schema = DATABASE()
		AND s.table_name = c.table_name AND s.column_name = c.column_name AND s.seq_in_index = 1`
	schema := Schema{}
	err := Query(ctx, on, func(rows *sql.Rows) error {
		var (
			t Table
			c Column
		)
		err := rows.Scan(&t.Name, &t.Engine, &t.Rows, &c.Name, &c.Type, &c.Definition, &c.Index, &c.Size, &c.Nullable, &c.Required, &c.Counted, &c.Indexed, &c.Unique)
		c.Table = t.Name
		t.Columns = schema[t.Name].Columns
		t.Columns = append(t.Columns, c)
		schema[t.Name] = t
		return err
	}, `SELECT c.table_name, COALESCE(t.engine, ''), COALESCE(t.table_rows, 0), c.column_name, c.data_type, c.column_type, c.ordinal_position - 1,
			COALESCE(c.character_maximum_length, c.numeric_precision - c.numeric_scale, 0), c.is_nullable = 'YES',
			c.is_nullable = 'NO' AND c.column_default IS NULL AND c.extra NOT REGEXP 'auto_increment|GENERATED', c.extra REGEXP 'auto_increment',
			EXISTS (`+leads+`),
			EXISTS (`+leads+` AND s.non_unique = 0 AND NOT EXISTS (SELECT 1 FROM information_schema.statistics o
				WHERE o.table_schema = DATABASE() AND o.table_name = s.table_name AND o.index_name = s.index_name AND o.seq_in_index = 2))
		FROM information_schema.columns c JOIN information_schema.tables t ON t.table_schema = DATABASE() AND t.table_name = c.table_name
		WHERE c.table_schema = DATABASE() AND t.table_type = 'BASE TABLE' ORDER BY c.table_name, c.ordinal_position`)
	return schema, err
}

func (t Table) column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return Column{}, false
	}
	return t.Columns[i], true
}

func (c Column) String() string { return c.Table + "." + c.Name }

// Bits returns the width of an integer column, or zero for any other.
func (c Column) Bits() int {
	switch c.Type {
	case "tinyint":
		return 8
	case "smallint":
		return 16
	case "mediumint":
		return 24
	case "int":
		return 32
	case "bigint":
		return 64
	}
	return 0
}

// Unsigned reports whether an integer column has no sign.
func (c Column) Unsigned() bool { return strings.Contains(c.Definition, "unsigned") }

// Max returns a whole number up to which the column holds every one exactly.
func (c Column) Max() int64 {
	switch bits := c.Bits(); {
	case bits > 0 && bits < 64 && c.Unsigned():
		return 1<<bits - 1
	case bits > 0 && bits < 64:
		return 1<<(bits-1) - 1
	case c.Type == "float":
		return 1 << 24
	case slices.Contains([]string{"decimal", "char", "varchar", "binary", "varbinary"}, c.Type) && c.Size < 19:
		return int64(math.Pow10(int(c.Size))) - 1
	}
	return math.MaxInt64
}

// Narrow reports whether a wide id would overflow the column.
func (c Column) Narrow() bool { return c.Max() < int64(idgen.MaxAID) }

func (c Column) numeric() bool {
	return c.Bits() > 0 || slices.Contains([]string{"bit", "decimal", "float", "double"}, c.Type)
}

func (c Column) temporal() bool {
	return c.Type == "datetime" || c.Type == "timestamp" || c.Type == "date"
}

var idName = regexp.MustCompile(`(?i)(^|_)(aid|avid|cid|oid|(archive|arc|video|part)_?id)$`)

// Audit returns the columns that seem to hold aids or cids and are too narrow for
// wide ones: those named like one, the keys of tables named like archives or
// videos, those named in also, and those that refer to any of them.
func Audit(ctx context.Context, on Session, also []string) (narrow []Column, err error) {
	schema, err := Describe(ctx, on)
	if err != nil {
		return nil, err
	}
	refers := map[string]string{}
	err = Query(ctx, on, func(rows *sql.Rows) error {
		var from, to string
		err := rows.Scan(&from, &to)
		refers[from] = to
		return err
	}, `SELECT CONCAT(table_name, '.', column_name), CONCAT(referenced_table_name, '.', referenced_column_name)
		FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL`)

	holdsIDs := func(qualified string) bool {
		table, column, _ := strings.Cut(qualified, ".")
		return idName.MatchString(column) || strings.EqualFold(column, "id") && (archiveName.MatchString(table) || videoName.MatchString(table)) ||
			slices.ContainsFunc(also, func(name string) bool { return strings.EqualFold(name, column) || strings.EqualFold(name, qualified) })
	}
	for _, name := range slices.Sorted(maps.Keys(schema)) {
		for _, c := range schema[name].Columns {
			if c.Narrow() && (holdsIDs(c.String()) || holdsIDs(refers[c.String()])) {
				narrow = append(narrow, c)
			}
		}
	}
	return narrow, err
}
