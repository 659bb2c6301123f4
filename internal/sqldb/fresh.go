package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"
)

// mysqlStatements returns the statements that take a part from a version to the last of the steps. A new part's tables
// are made in their last form, so that a new store, a move and a restore need no right to ALTER.
func (db *DB) mysqlStatements(ctx context.Context, steps Steps, from int) ([]string, error) {
	statements := steps[from:].Statements()
	if from > 0 {
		return statements, nil
	}
	// Some tables may be there already, from another shard or from an attempt that was cut off.
	columns, err := db.mysqlColumns(ctx)
	if err != nil {
		return nil, err
	}
	return withAltersFolded(statements, func(alter *sqlparser.AlterTable) bool {
		present, exists := columns[alter.Table.Name.String()]
		// Vitess shows the columns of one tablet, which prove nothing about the others.
		return exists && (db.vitess || !addsAny(alter, present))
	})
}

// mysqlColumns returns the names of the columns of each table.
func (db *DB) mysqlColumns(ctx context.Context) (map[string][]string, error) {
	columns := map[string][]string{}
	err := db.Read(ctx, Select(func(rows *sql.Rows) error {
		var table, column string
		err := rows.Scan(&table, &column)
		columns[table] = append(columns[table], column)
		return err
	}, "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE()"))
	return columns, err
}

// addsAny reports whether an ALTER adds one of the columns. MySQL applies an ALTER whole, so a table with that column has had it.
func addsAny(alter *sqlparser.AlterTable, columns []string) bool {
	return slices.ContainsFunc(alter.AlterOptions, func(option sqlparser.AlterOption) bool {
		added, adds := option.(*sqlparser.AddColumns)
		return adds && slices.Contains(columns, added.Columns[0].Name.String())
	})
}

// withAltersFolded puts the changes that an ALTER makes into the CREATE before it, and drops that ALTER.
// If a table that exists needs one of the ALTERs, it returns the statements as they are.
func withAltersFolded(statements []string, needed func(*sqlparser.AlterTable) bool) (folded []string, err error) {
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
			if needed(ddl) {
				return statements, nil
			}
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
