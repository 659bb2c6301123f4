package dbproxy

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// A table or a column that the registry lacks would be lost by a move or a backup.
func TestRegistryMatchesSchema(t *testing.T) {
	t.Parallel()
	c, err := CreateCopy(t.Context(), testenv.SQLite(t), 0)
	testenv.OK(t, err)
	testenv.Close(t, c)

	type column struct {
		table, name, kind string
		key               int
		required          bool
	}
	var inSchema, registered []column
	testenv.OK(t, c.db.Read(t.Context(), sqldb.Select(func(rows *sql.Rows) error {
		var c column
		err := rows.Scan(&c.table, &c.name, &c.kind, &c.key, &c.required)
		inSchema = append(inSchema, c)
		return err
	}, `SELECT t.name, c.name, lower(c.type), c.pk, c."notnull" FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND t.name NOT IN ('head', 'schema_versions')`)))
	for name, l := range registry {
		testenv.Equal(t, "the type of the key of "+l.Name, l.types[0], integerColumn)
		for i, kind := range append([]columnType{integerColumn}, l.types...) {
			c := column{table: string(name), name: l.Columns[i], kind: string(kind), required: true, key: slices.Index(l.Key, l.Columns[i]) + 1}
			registered = append(registered, c)
		}
		if l.tailing == byStream && l.key() != "aid" {
			t.Errorf("%s follows streams, but its key starts with %s", name, l.key())
		}
	}
	for _, c := range inSchema {
		if !slices.Contains(registered, c) {
			t.Errorf("the schema has %+v, and the registry in tables.go does not", c)
		}
	}
	testenv.Equal(t, "registered columns", len(registered), len(inSchema))
}
