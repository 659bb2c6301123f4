package sqldb

import (
	"context"
	"fmt"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"
)

// mysqlStatements returns those that take a part from a version to the last of the steps. Where its tables are yet to be
// made, they are made in their last form, so that a new store, a move and a restore need no right to ALTER.
func (db *DB) mysqlStatements(ctx context.Context, steps Steps, from int) ([]string, error) {
	statements := steps[from:].Statements()
	if from > 0 {
		return statements, nil
	}
	present, err := db.Tables(ctx)
	if err != nil {
		return nil, err
	}
	// Tables that are there already, such as those of an old copy of another shard, may lack the columns.
	for _, table := range steps.Tables() {
		if table != versionsTable.Name && slices.Contains(present, table) {
			return statements, nil
		}
	}
	return withAltersFolded(statements)
}

// withAltersFolded puts the changes that an ALTER makes into the CREATE before it, and drops that ALTER.
func withAltersFolded(statements []string) (folded []string, err error) {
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
			if known && fold(table.TableSpec, ddl) {
				folded[table.index] = sqlparser.CanonicalString(table.CreateTable)
				continue
			}
			delete(created, ddl.Table.Name.String()) // Its later changes must stay behind this one.
		}
		folded = append(folded, text)
	}
	return folded, nil
}

// fold applies an ALTER to a table's definition. It reports false for one that it cannot apply, and the definition is then spoilt.
func fold(table *sqlparser.TableSpec, ddl *sqlparser.AlterTable) bool {
	for _, option := range ddl.AlterOptions {
		switch option := option.(type) {
		case sqlparser.AlgorithmValue, *sqlparser.LockOption:
		case *sqlparser.AddColumns:
			if option.First || option.After != nil {
				return false
			}
			table.Columns = append(table.Columns, option.Columns...)
		case *sqlparser.DropColumn:
			table.Columns = slices.DeleteFunc(table.Columns, func(c *sqlparser.ColumnDefinition) bool { return c.Name.Equal(option.Name.Name) })
		case *sqlparser.AddIndexDefinition:
			table.Indexes = append(table.Indexes, option.IndexDefinition)
		case *sqlparser.DropKey:
			if option.Type != sqlparser.PrimaryKeyType {
				return false
			}
			table.Indexes = slices.DeleteFunc(table.Indexes, func(i *sqlparser.IndexDefinition) bool { return i.Info.Type == sqlparser.IndexTypePrimary })
		default:
			return false
		}
	}
	return true
}
