package dbproxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// The tables of a shard. Moves, backups and checksums handle every one that is registered.
var (
	headTable      = sqldb.NewTable("head", "shard", "store, generation, fence, era, position, seq")
	logTable       = register("log", byPosition, "position", "kind, aid, version, time, actor text, origin, trace text, payload blob")
	textsTable     = register("texts", byPosition, "position", "body blob")
	snapshotsTable = register("snapshots", byArchive, "aid", "position, due, bytes, refs blob, state blob, run blob")
	queuesTable    = register("queues", byArchive, "aid, step text, status", "urgency, since, tasks")
	receiptsTable  = register("receipts", asQueue, "seq", "request blob, digest blob, time, result blob")
	totalsTable    = register("totals", bySequence, "aid", "seq, imported, views, likes, coins, favorites, shares, replies, danmakus, changed")
	journalTable   = register("journal", asQueue, "seq", "deltas blob")
)

// tailing is how the rows that changed since a Point are found.
type tailing uint8

const (
	// byPosition rows are keyed by a log position. They never change, but a purge removes texts.
	byPosition tailing = iota
	// byArchive rows have a key that starts with an aid. They come, change and go
	// only in a transaction that logs an entry of that archive.
	byArchive
	// bySequence rows carry the seq of their last change, with an index on it, and never go.
	bySequence
	// asQueue rows are keyed by seq. They never change, and go only from the low end.
	asQueue
)

// columnType is a column's type as SQLite's schema spells it.
type columnType string

const (
	integerColumn columnType = "integer"
	textColumn    columnType = "text"
	blobColumn    columnType = "blob"
)

// Table names a registered table.
type Table string

// layout is what the registry knows of a table. Its columns leave out the shard's number.
type layout struct {
	*sqldb.Table
	tailing tailing
	columns []string
	types   []columnType
}

var registry = map[Table]*layout{}

// register describes a table by the columns of its key that follow the shard's
// number, and by its others. A column is an integer unless "text" or "blob"
// follows its name. None may be null, and the first must be an integer.
func register(name Table, tail tailing, key, others string) *sqldb.Table {
	l := &layout{tailing: tail}
	for column := range strings.SplitSeq(key+", "+others, ", ") {
		column, kind, _ := strings.Cut(column, " ")
		l.columns, l.types = append(l.columns, column), append(l.types, cmp.Or(columnType(kind), integerColumn))
	}
	keys := strings.Count(key, ",") + 1
	l.Table = sqldb.NewTable(string(name), "shard, "+strings.Join(l.columns[:keys], ", "), strings.Join(l.columns[keys:], ", "))
	registry[name] = l
	return l.Table
}

// Tables returns every table of a shard but its head, in order of name.
func Tables() []Table { return tablesTailed(byPosition, byArchive, bySequence, asQueue) }

func tablesTailed(ways ...tailing) (tables []Table) {
	for name, l := range registry {
		if slices.Contains(ways, l.tailing) {
			tables = append(tables, name)
		}
	}
	slices.Sort(tables)
	return tables
}

// Columns returns the names of the values in the table's rows.
func (t Table) Columns() []string {
	if l := registry[t]; l != nil {
		return slices.Clone(l.columns)
	}
	return nil
}

func (t Table) layout() (*layout, error) {
	if l := registry[t]; l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("a shard has no table %q", t)
}

// key returns the column by which the table is walked.
func (l *layout) key() string { return l.columns[0] }

// Widen returns a function that turns a row with the given columns, which an earlier
// schema had, into a present one. It reports false if the table never had just those.
//
// A schema step adds columns only at a table's end, and they default to zero or to empty.
func (t Table) Widen(columns []string) (widen func(Row) Row, ok bool) {
	present := t.Columns()
	if len(columns) > len(present) || !slices.Equal(columns, present[:len(columns)]) {
		return nil, false
	}
	defaults := make([]byte, len(present)-len(columns)) // In a Row, both zero and empty are one zero byte.
	return func(row Row) Row { return append(row, defaults...) }, true
}
