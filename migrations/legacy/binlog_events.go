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

// tableNames finds the mapped tables in statements, in any letter case.
type tableNames struct {
	database        string
	bare, qualified *regexp.Regexp
	inDatabase      *regexp.Regexp // any name that the database qualifies
}

func newTableNames(database string, tables []string) tableNames {
	quoted := make([]string, len(tables))
	for i, table := range tables {
		quoted[i] = regexp.QuoteMeta(table)
	}
	const notInName = `[^\w$.\x{80}-\x{10FFFF}-]`
	const before, after = `(?i)(^|` + notInName + `)`, `($|--|` + notInName + `)`
	table, prefix := "("+strings.Join(quoted, "|")+")", regexp.QuoteMeta(database+".")
	return tableNames{
		database: database, bare: regexp.MustCompile(before + table + after),
		qualified: regexp.MustCompile(before + prefix + table + after), inDatabase: regexp.MustCompile(before + prefix),
	}
}

func startsWith(verbs string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^\s*((/\*.*?\*/|(--|#)[^\n]*\n)\s*)*(` + verbs + `)\b`)
}

var (
	changesNothing = startsWith(`ANALYZE|OPTIMIZE|FLUSH|GRANT|REVOKE|SAVEPOINT|ROLLBACK|DROP\s+(TRIGGER|VIEW)|CREATE\s+(VIEW|DEFINER|ALGORITHM|TRIGGER|USER)`)
	changesSchema  = startsWith(`ALTER|CREATE|DROP|RENAME`)
	emptiesTable   = startsWith(`TRUNCATE|DROP\s+TABLES?`)
	keepsRows      = startsWith(`CREATE|DROP\s+INDEX`)
	nameQuotes     = strings.NewReplacer("`", " ", `"`, " ")
	spacedDot      = regexp.MustCompile(`\s*\.\s*`)
)

// noteStatement deals with what is logged as text. It need not understand much of it: the
// catalog tells what the schema has become, and a sweep finds the rows that have changed.
func (b *binlog) noteStatement(database, statement string) error {
	if statement == "BEGIN" { // Every transaction has one.
		return nil
	}
	plain := spacedDot.ReplaceAllString(nameQuotes.Replace(statement), ".")
	current := database == b.tables.database
	if !current && !b.tables.inDatabase.MatchString(plain) || changesNothing.MatchString(statement) {
		return nil
	}
	mapped := current && b.tables.bare.MatchString(plain) || b.tables.qualified.MatchString(plain)
	// The rest of a statement can hold what users wrote.
	start, _, _ := strings.Cut(strings.ReplaceAll(statement, `"`, "'"), "'")
	switch {
	case mapped && emptiesTable.MatchString(statement):
		return refusal("SCHEMA_CHANGED", "a mapped table was emptied or dropped (%.100s), and nothing is being carried, not even takedowns; "+
			"once it holds what it should, %s", start, resume)
	case changesSchema.MatchString(statement):
		b.read.schemaChanged = true
		b.read.needsSweep = b.read.needsSweep || mapped && !keepsRows.MatchString(statement)
	case mapped:
		b.missed(fmt.Sprintf("a statement was not logged with binlog_format = ROW (%.100s)", start))
	}
	return nil
}

// missed records a change whose archives the binlog does not name.
func (b *binlog) missed(cause string) {
	b.read.needsSweep, b.read.problem = true, "some changes are late until a sweep has found them, because "+cause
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
		if i < len(e.SkippedColumns) && slices.Contains(e.SkippedColumns[i], t.AID.Index) {
			b.missed("a session changed " + t.Name + " without binlog_row_image = FULL")
			continue
		}
		if len(row) != len(t.Columns) {
			// The row is older or newer than the layout. Its aid is most likely in the same
			// place, and if not, it does no harm to compare an archive that has not changed.
			b.missed("rows of " + t.Name + " were logged with other columns than it has")
			b.otherColumns = true
			if len(row) <= max(t.AID.Index, t.Key.Index) {
				continue
			}
		}
		if row[t.AID.Index] != nil {
			b.changed[idgen.AID(integer(t.AID, row))] = true
			b.lockLastRow = fmt.Sprintf("SELECT 1 FROM %s WHERE %s = %d LOCK IN SHARE MODE", mapping.Quote(t.Name), mapping.Quote(t.Key.Name), integer(t.Key, row))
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
