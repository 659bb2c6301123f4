package sqldb

import (
	"context"
)

// Tables returns the names of the database's tables and views, in order.
func (db *DB) Tables(ctx context.Context) (names []string, err error) {
	query := "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY table_name"
	if db.url.Engine() == SQLite {
		query = `SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name`
	}
	err = db.Read(ctx, Select(Append(&names), query))
	return names, err
}
