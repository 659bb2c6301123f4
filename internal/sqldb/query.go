package sqldb

import (
	"database/sql"
	"slices"
	"strings"
)

// Query is a SELECT and what to do with each of its rows.
type Query struct {
	sql  string
	args []any
	row  func(*sql.Rows) error
}

// Select returns a query that calls row for each row. An argument made by List
// or Blobs stands for a parenthesised list, as in "aid IN ?". If that list is
// empty, the query is taken to have no rows and is not sent.
func Select(row func(*sql.Rows) error, query string, args ...any) Query {
	return Query{sql: query, args: args, row: row}
}

// Into returns a row function that scans each row into the same destinations.
func Into(destinations ...any) func(*sql.Rows) error {
	return func(rows *sql.Rows) error { return rows.Scan(destinations...) }
}

// Append returns a row function that collects a result of one column.
func Append[T any](values *[]T) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		*values = append(*values, *new(T))
		return rows.Scan(&(*values)[len(*values)-1])
	}
}

func (q Query) scan(rows *sql.Rows) error {
	for rows.Next() {
		if err := q.row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Values is an argument that stands for a list.
type Values struct {
	numbers []int64
	blobs   [][]byte
}

// List returns numbers as one argument.
func List[T ~int64](numbers []T) Values {
	v := Values{numbers: make([]int64, len(numbers))}
	for i, n := range numbers {
		v.numbers[i] = int64(n)
	}
	return v
}

// Blobs returns byte strings as one argument.
func Blobs(blobs [][]byte) Values { return Values{blobs: blobs} }

func isList(arg any) bool {
	_, ok := arg.(Values)
	return ok
}

func isEmptyList(arg any) bool {
	v, ok := arg.(Values)
	return ok && len(v.numbers)+len(v.blobs) == 0
}

func runnable(queries []Query) []Query {
	return slices.DeleteFunc(slices.Clone(queries), func(q Query) bool { return slices.ContainsFunc(q.args, isEmptyList) })
}

// expandLists replaces each list and its placeholder with what spell makes of it.
func expandLists(query string, args []any, spell func(Values) (string, []any)) (string, []any) {
	if !slices.ContainsFunc(args, isList) {
		return query, args
	}
	var text strings.Builder
	flat := make([]any, 0, len(args))
	for _, arg := range args {
		before, after, _ := strings.Cut(query, "?")
		text.WriteString(before)
		query = after
		if list, ok := arg.(Values); ok {
			fragment, values := spell(list)
			text.WriteString(fragment)
			flat = append(flat, values...)
		} else {
			text.WriteByte('?')
			flat = append(flat, arg)
		}
	}
	return text.String() + query, flat
}

// placeholders returns "(?,?,…)" for n values.
func placeholders(n int) string { return "(" + strings.Repeat("?,", n-1) + "?)" }
