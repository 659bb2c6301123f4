package dbproxy

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// sumColumns are the stored names of a Sums' numbers, to which this package gives no meaning.
const sumColumns = "views, likes, coins, favorites, shares, replies, danmakus"

// The tables of a shard. Moves, backups and checksums handle every one that is registered.
// A column named aid holds the id of a stream of any kind.
var (
	headTable      = sqldb.NewTable("head", "shard", "store, generation, fence, era, position, seq")
	logTable       = register("log", byPosition, "position", "position, kind, aid, version, time, actor text, origin, trace text, payload blob")
	textsTable     = register("texts", byPosition, "position", "position, body blob")
	snapshotsTable = register("snapshots", byStream, "aid, kind", "aid, position, due, bytes, refs blob, state blob, run blob, kind, owner")
	queuesTable    = register("queues", byStream, "aid, step, status, kind", "aid, step text, status, urgency, since, tasks, kind")
	receiptsTable  = register("receipts", asQueue, "seq", "seq, request blob, digest blob, time, result blob")
	totalsTable    = register("totals", bySequence, "aid", "aid, seq, imported, "+sumColumns+", changed")
	journalTable   = register("journal", asQueue, "seq", "seq, deltas blob")
	// admissionTable has one row, whose column master is an AdmissionMode.
	admissionTable = register("mastery", bySequence, "one", "one, seq, term, master")

	// MergesTable has one row, in which whoever adds the journal to the totals keeps their progress.
	MergesTable = register("merges", bySequence, "one", "one, seq, through, after_aid, ended")
)

// tailing is how the rows that changed since a Point are found.
type tailing uint8

const (
	// byPosition rows are keyed by a log position. They never change, but a purge removes texts.
	byPosition tailing = iota
	// byStream rows have a key that starts with a stream's id. They come, change and go
	// only in a transaction that logs an entry of that stream.
	byStream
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

// register describes a table by its primary key and by all its columns, in both cases after the shard's number.
// A column is an integer unless "text" or "blob" follows its name. None may be null, and the first must be an integer that starts the key.
func register(name Table, tail tailing, key, columns string) *sqldb.Table {
	l := &layout{tailing: tail}
	for column := range strings.SplitSeq(columns, ", ") {
		column, kind, _ := strings.Cut(column, " ")
		l.columns, l.types = append(l.columns, column), append(l.types, cmp.Or(columnType(kind), integerColumn))
	}
	l.Table = sqldb.NewKeyedTable(string(name), slices.Concat([]string{"shard"}, l.columns), strings.Split("shard, "+key, ", "))
	registry[name] = l
	return l.Table
}

// Tables returns every table of a shard but its head, in order of name.
func Tables() []Table { return tablesTailed(byPosition, byStream, bySequence, asQueue) }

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
	if string(t) == snapshotsTable.Name && !slices.Contains(columns, "owner") {
		return widenOldSnapshot, true
	}
	defaults := make([]byte, len(present)-len(columns)) // In a Row, both zero and empty are one zero byte.
	return func(row Row) Row { return append(row, defaults...) }, true
}

// widenOldSnapshot gives a snapshot that had neither kind nor owner those that the schema's steps would.
func widenOldSnapshot(row Row) Row {
	l := registry[Table(snapshotsTable.Name)]
	row = append(row, 0) // its kind
	values, err := l.values(nil, append(row, 0))
	if err != nil {
		return row // Storing it reports the damage.
	}
	return binary.AppendVarint(row, ddl.OwnerInOldState(values[slices.Index(l.columns, "state")].([]byte)))
}
