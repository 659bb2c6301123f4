package sqldb

import (
	"context"
	"fmt"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/gaojian/gaojian/migrations/schema"
)

// mysqlStatements returns those that take a part from a version to the last of the steps. Where its tables are yet to be
// made, they are made with their later columns, so that a new store, a move and a restore need no right to ALTER.
func (db *DB) mysqlStatements(ctx context.Context, steps []schema.Step, from int) ([]string, error) {
	statements := schema.Statements(steps[from:])
	if from > 0 {
		return statements, nil
	}
	present, err := db.Tables(ctx)
	if err != nil {
		return nil, err
	}
	// Tables that are there already, such as those of an old copy of another shard, may lack the columns.
	for _, table := range schema.Tables(steps) {
		if table != versionsTable.Name && slices.Contains(present, table) {
			return statements, nil
		}
	}
	return withColumnsFolded(statements)
}

// withColumnsFolded puts the columns that an ALTER adds into the CREATE before it, and drops that ALTER.
func withColumnsFolded(statements []string) (folded []string, err error) {
	parser, err := sqlparser.New(sqlparser.Options{})
	if err != nil {
		return nil, err
	}
	type creation struct {
		*sqlparser.CreateTable
		index int // in folded
	}
	created := map[string]creation{}
	for _, text := range statements {
		statement, err := parser.ParseStrictDDL(text)
		if err != nil {
			return nil, fmt.Errorf("read %q: %w", text, err)
		}
		switch ddl := statement.(type) {
		case *sqlparser.CreateTable:
			created[ddl.Table.Name.String()] = creation{ddl, len(folded)}
		case *sqlparser.AlterTable:
			table, known := created[ddl.Table.Name.String()]
			if columns := addedColumns(ddl); known && columns != nil {
				table.TableSpec.Columns = append(table.TableSpec.Columns, columns...)
				folded[table.index] = sqlparser.CanonicalString(table.CreateTable)
				continue
			}
			delete(created, ddl.Table.Name.String()) // Its later changes must stay behind this one.
		}
		folded = append(folded, text)
	}
	return folded, nil
}

// addedColumns returns nil unless adding columns at the table's end is all that the statement does.
func addedColumns(ddl *sqlparser.AlterTable) (columns []*sqlparser.ColumnDefinition) {
	for _, option := range ddl.AlterOptions {
		switch option := option.(type) {
		case sqlparser.AlgorithmValue, *sqlparser.LockOption:
		case *sqlparser.AddColumns:
			if option.First || option.After != nil {
				return nil
			}
			columns = append(columns, option.Columns...)
		default:
			return nil
		}
	}
	return columns
}
