package mapping

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// Cascades names the foreign keys through which a change elsewhere removes a mapped
// row or alters a mapped column. InnoDB does that without the binlog or a trigger.
func (l *Layout) Cascades(ctx context.Context, on Session) (names []string, err error) {
	acts := func(rule string) bool { return rule == "CASCADE" || rule == "SET NULL" }
	for _, t := range l.Tables() {
		err := Query(ctx, on, func(rows *sql.Rows) error {
			var name, columnName, parent, onDelete, onUpdate string
			err := rows.Scan(&name, &columnName, &parent, &onDelete, &onUpdate)
			column, _ := t.column(columnName)
			switch mapped := slices.Contains(slices.Collect(maps.Values(t.columns)), column); {
			case t == l.video && column == t.AID && parent == l.archive.Name: // The archive's own row tells of it.
			case onDelete == "CASCADE", mapped && (acts(onDelete) || acts(onUpdate)):
				names = append(names, t.Name+"."+name)
			}
			return err
		}, `SELECT r.constraint_name, k.column_name, r.referenced_table_name, r.delete_rule, r.update_rule
			FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
				ON k.constraint_schema = DATABASE() AND k.table_name = r.table_name AND k.constraint_name = r.constraint_name
			WHERE r.constraint_schema = DATABASE() AND r.table_name = ? AND k.referenced_table_name IS NOT NULL`, t.Name)
		if err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}
