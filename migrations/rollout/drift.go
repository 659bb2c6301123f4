package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/schemadiff"
	"vitess.io/vitess/go/vt/sqlparser"
	"vitess.io/vitess/go/vt/vtenv"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// drift compares a database with the steps that it says it has had. It can say
// nothing of one that has steps which this program does not know.
func (r Rollout) drift(ctx context.Context, db *sqldb.DB) ([]string, error) {
	versions := map[sqldb.Part]int{}
	err := db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var (
			part    sqldb.Part
			version int
		)
		err := rows.Scan(&part, &version)
		versions[part] = max(versions[part], version) // Shards that share a database share its tables.
		return err
	}, "SELECT part, version FROM schema_versions"))
	if err != nil {
		return nil, err
	}
	history := []string{sqldb.VersionsDDL}
	for part, version := range versions {
		steps := r.schemaOf(part).Steps(db.URL().Engine())
		if version > len(steps) {
			return nil, nil
		}
		history = append(history, steps[:version].Statements()...)
	}
	if db.URL().Engine() == sqldb.SQLite {
		return sqliteDrift(ctx, db, history)
	}
	return mysqlDrift(ctx, db, history)
}

// sqliteDrift replays the history in memory. SQLite keeps each definition as it was written, so texts compare.
func sqliteDrift(ctx context.Context, db *sqldb.DB, history []string) (drift []string, err error) {
	const catalog = `SELECT type || ' ' || name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'`
	into := func(definitions map[string]string) func(*sql.Rows) error {
		return func(rows *sql.Rows) error {
			var name, text string
			err := rows.Scan(&name, &text)
			definitions[name] = strings.Join(strings.Fields(text), " ")
			return err
		}
	}
	have, want := map[string]string{}, map[string]string{}
	if err := db.Read(ctx, sqldb.Select(into(have), catalog)); err != nil {
		return nil, err
	}
	if err := sqldb.Scratch(ctx, history, sqldb.Select(into(want), catalog)); err != nil {
		return nil, err
	}
	for _, name := range union(have, want) {
		switch {
		case have[name] == want[name]:
		case have[name] == "":
			drift = append(drift, want[name])
		case want[name] == "":
			drift = append(drift, "DROP "+name)
		default:
			drift = append(drift, fmt.Sprintf("the %s should be %s, and is %s", name, want[name], have[name]))
		}
	}
	return drift, nil
}

func union[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func mysqlDrift(ctx context.Context, db *sqldb.DB, history []string) (drift []string, err error) {
	var names, definitions []string
	if err := db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var name, kind string
		err := rows.Scan(&name, &kind)
		if kind == "BASE TABLE" {
			names = append(names, name)
		}
		return err
	}, "SHOW FULL TABLES")); err != nil {
		return nil, err
	}
	for _, name := range names {
		definitions = append(definitions, "")
		show := "SHOW CREATE TABLE " + sqlparser.String(sqlparser.NewIdentifierCS(name))
		if err := db.Read(ctx, sqldb.Select(sqldb.Into(new(string), &definitions[len(definitions)-1]), show)); err != nil {
			return nil, err
		}
	}

	vitess, err := vtenv.New(vtenv.Options{})
	if err != nil {
		return nil, err
	}
	env := schemadiff.NewEnv(vitess, vitess.CollationEnv().DefaultConnectionCharset())
	have, err := replay(env, definitions)
	if err != nil {
		return nil, err
	}
	want, err := replay(env, history)
	if err != nil {
		return nil, err
	}
	for _, name := range union(have, want) {
		var diff schemadiff.EntityDiff
		switch {
		case have[name] == nil:
			diff = want[name].Create()
		case want[name] == nil:
			diff = have[name].Drop()
		default:
			if diff, err = have[name].Diff(want[name], schemadiff.EmptyDiffHints()); err != nil {
				return nil, fmt.Errorf("compare the table %s: %w", name, err)
			}
		}
		for _, change := range schemadiff.AllSubsequent(diff) {
			drift = append(drift, strings.Join(strings.Fields(change.CanonicalStatementString()), " "))
		}
	}
	return drift, nil
}

// replay returns the tables that statements leave.
func replay(env *schemadiff.Environment, statements []string) (map[string]schemadiff.Entity, error) {
	tables := map[string]schemadiff.Entity{}
	for _, text := range statements {
		statement, err := env.Parser().ParseStrictDDL(text)
		if err == nil {
			err = sqlparser.Walk(quoteDefault, statement)
		}
		switch ddl := statement.(type) {
		case *sqlparser.CreateTable:
			ddl.IfNotExists, ddl.TableSpec.Options = false, engineOf(ddl.TableSpec.Options)
			tables[ddl.Table.Name.String()], err = schemadiff.NewCreateTableEntity(env, ddl)
		case *sqlparser.AlterTable:
			ddl.AlterOptions = slices.DeleteFunc(ddl.AlterOptions, func(option sqlparser.AlterOption) bool {
				_, isLock := option.(*sqlparser.LockOption)
				return isLock
			})
			if table, ok := tables[ddl.Table.Name.String()].(*schemadiff.CreateTableEntity); ok {
				tables[table.Name()], err = table.Apply(schemadiff.EntityDiffByStatement(ddl))
			}
		case *sqlparser.DropTable:
			for _, table := range ddl.FromTables {
				delete(tables, table.Name.String())
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read %q: %w", text, err)
		}
	}
	return tables, nil
}

// quoteDefault spells a column's default as MySQL shows it, which schemadiff would take for a difference.
func quoteDefault(node sqlparser.SQLNode) (bool, error) {
	if column, ok := node.(*sqlparser.ColumnDefinition); ok && column.Type.Options != nil {
		if value, ok := column.Type.Options.Default.(*sqlparser.Literal); ok && value.Type == sqlparser.IntVal {
			value.Type = sqlparser.StrVal
		}
	}
	return true, nil
}

// engineOf keeps the one option of a table that is not the DBA's to choose: another engine would break transactions.
func engineOf(options sqlparser.TableOptions) sqlparser.TableOptions {
	for _, option := range options {
		if strings.EqualFold(option.Name, "engine") {
			return sqlparser.TableOptions{option}
		}
	}
	return sqlparser.TableOptions{{Name: "engine", String: "InnoDB", CaseSensitive: true}}
}
