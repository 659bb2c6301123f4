package legacy

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// note records the archives that an event changes, or refuses one that cannot be followed.
func (b *binlog) note(event *replication.BinlogEvent) error {
	switch e := event.Event.(type) {
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := b.note(inner); err != nil {
				return err
			}
		}
	case *replication.TableMapEvent:
		b.inRows = true
	case *replication.XIDEvent:
		b.inRows = false
	case *replication.QueryEvent:
		b.inRows, b.xa = false, strings.HasPrefix(string(e.Query), "XA START")
		return b.noteStatement(string(e.Schema), string(e.Query))
	case *replication.RowsEvent:
		if table := b.tableOf(e); table != nil {
			return b.noteRows(table, e)
		}
	}
	return nil
}

var harmless = regexp.MustCompile(`(?is)^\s*(/\*.*?\*/\s*)*(ANALYZE|OPTIMIZE|FLUSH|GRANT|REVOKE|SAVEPOINT|ROLLBACK|DROP (TRIGGER|VIEW)|CREATE (TABLE|VIEW|DEFINER|ALGORITHM|TRIGGER|USER))\b`)

func (b *binlog) noteStatement(database, statement string) error {
	qualified := strings.Contains(strings.ToLower(strings.ReplaceAll(statement, "`", "")), strings.ToLower(b.source.name)+".")
	if database != b.source.name && !qualified || harmless.MatchString(statement) || !b.names.MatchString(statement) {
		return nil
	}
	// The rest of a statement can hold what users wrote.
	start, _, _ := strings.Cut(strings.ReplaceAll(statement, `"`, "'"), "'")
	return refusal("SCHEMA_CHANGED", "a mapped table had its schema changed, or was changed by a statement that is not logged as rows (%.100s); check the mapping, and %s", start, resume)
}

func (b *binlog) tableOf(e *replication.RowsEvent) *mapping.Bound {
	for _, t := range b.source.Tables() {
		if string(e.Table.Table) == t.Name && string(e.Table.Schema) == b.source.name {
			return t
		}
	}
	return nil
}

func (b *binlog) noteRows(t *mapping.Bound, e *replication.RowsEvent) error {
	if b.xa {
		return refusal("XA_TRANSACTION", "an XA transaction changed %s, and those cannot be followed; once they have stopped, %s", t.Name, resume)
	}
	for i, row := range e.Rows {
		if len(row) != len(t.Columns) {
			return refusal("SCHEMA_CHANGED", "the schema of %s has changed; check the mapping, and %s", t.Name, resume)
		} else if i < len(e.SkippedColumns) && slices.Contains(e.SkippedColumns[i], t.AID.Index) {
			return refusal("SOURCE_UNFIT", "a session changed %s without binlog_row_image = FULL; once that is mended, %s", t.Name, resume)
		}
		if row[t.AID.Index] != nil {
			b.changed[idgen.AID(integer(t.AID, row))] = true
			b.probe = fmt.Sprintf("SELECT 1 FROM %s WHERE %s = %d LOCK IN SHARE MODE", mapping.Quote(t.Name), mapping.Quote(t.Key.Name), integer(t.Key, row))
		}
	}
	return nil
}

// integer reads a column of a row image, which need not say whether it has a sign.
func integer(c mapping.Column, row []any) int64 {
	switch value := reflect.ValueOf(row[c.Index]); {
	case value.CanUint():
		return int64(value.Uint()) // An id past 63 bits is no aid, whatever it becomes.
	case !value.CanInt():
		return 0
	case c.Unsigned() && c.Bits() < 64:
		return value.Int() & c.Max()
	default:
		return value.Int()
	}
}
