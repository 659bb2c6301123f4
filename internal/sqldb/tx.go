package sqldb

import (
	"context"
	"slices"
	"strings"
)

// Table describes a table well enough to write whole rows to it.
type Table struct {
	Name    string
	Columns []string
	Key     []string // the columns of the primary key

	insert, row string
	upsert      map[Engine]string
}

// NewTable describes a table by its key's columns and its others, each apart by ", ". Its rows start with the key.
func NewTable(name, key, others string) *Table {
	return NewKeyedTable(name, strings.Split(key+", "+others, ", "), strings.Split(key, ", "))
}

// NewKeyedTable describes a table by all its columns, and by those of them that are its key.
func NewKeyedTable(name string, columns, key []string) *Table {
	t := &Table{Name: name, Columns: columns, Key: key, row: placeholders(len(columns))}
	t.insert = "INSERT INTO " + name + " (" + strings.Join(columns, ", ") + ") VALUES "
	var mysql, sqlite []string
	for _, column := range columns {
		if !slices.Contains(key, column) {
			mysql = append(mysql, column+" = VALUES("+column+")")
			sqlite = append(sqlite, column+" = excluded."+column)
		}
	}
	t.upsert = map[Engine]string{
		MySQL:  " ON DUPLICATE KEY UPDATE " + strings.Join(mysql, ", "),
		SQLite: " ON CONFLICT (" + strings.Join(key, ", ") + ") DO UPDATE SET " + strings.Join(sqlite, ", "),
	}
	return t
}

// statement is SQL text with its arguments, or else rows for a table.
type statement struct {
	sql    string
	table  *Table
	upsert bool
	args   []any // for a table, row after row
}

func (s statement) suffix(engine Engine) string {
	if s.upsert {
		return s.table.upsert[engine]
	}
	return ""
}

// Tx is a write transaction. What is queued is sent, in order, with the next
// Read or Exec or with the commit, and any error that it causes surfaces there.
//
// On MySQL a transaction's plain reads see the database as of the first of them,
// so take locks first: see DB.ForUpdate.
type Tx struct {
	session session
	queued  []statement

	erases     bool
	storesRows bool
}

// ForUpdate returns what makes a SELECT lock its rows. SQLite needs nothing: a
// write transaction there locks the whole file.
func (db *DB) ForUpdate() string {
	if db.url.Engine() == MySQL {
		return " FOR UPDATE"
	}
	return ""
}

// Queue adds a statement whose result does not matter. Lists in it must not be empty.
func (tx *Tx) Queue(sql string, args ...any) {
	tx.queued = append(tx.queued, statement{sql: sql, args: args})
}

// Insert queues a new row, with a value for each column.
func (tx *Tx) Insert(table *Table, row ...any) { tx.queueRow(table, false, row) }

// Upsert queues a row that replaces any with its key.
func (tx *Tx) Upsert(table *Table, row ...any) { tx.queueRow(table, true, row) }

// queueRow makes one statement of consecutive rows for one table.
func (tx *Tx) queueRow(table *Table, upsert bool, row []any) {
	tx.storesRows = true
	if n := len(tx.queued); n == 0 || tx.queued[n-1].table != table || tx.queued[n-1].upsert != upsert {
		tx.queued = append(tx.queued, statement{table: table, upsert: upsert})
	}
	last := &tx.queued[len(tx.queued)-1]
	last.args = append(last.args, row...)
}

// Read runs the queries in order.
func (tx *Tx) Read(ctx context.Context, queries ...Query) error {
	if queries = runnable(queries); len(queries) == 0 {
		return nil
	}
	return Classify(tx.session.send(ctx, tx.take(), queries))
}

// Exec runs a statement now and returns how many rows it matched, changed or not.
func (tx *Tx) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	tx.Queue(sql, args...)
	matched, err := tx.session.exec(ctx, tx.take())
	return matched, Classify(err)
}

func (tx *Tx) take() []statement {
	queued := tx.queued
	tx.queued = nil
	return queued
}
