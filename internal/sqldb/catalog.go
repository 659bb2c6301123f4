package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"slices"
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

// HasTable reports whether the database has a table of that name.
func (db *DB) HasTable(ctx context.Context, name string) (bool, error) {
	tables, err := db.Tables(ctx)
	return slices.Contains(tables, name), err
}

// Drop destroys the database at u, if there is one. Close it first.
func Drop(ctx context.Context, u URL) error {
	if u.Engine() == MySQL {
		return u.onServer(ctx, func(server *sql.DB, vitess bool) error {
			if vitess {
				return ErrKeyspace
			}
			_, err := server.ExecContext(ctx, "DROP DATABASE IF EXISTS `"+u.Name()+"`")
			return err
		})
	}
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Remove(u.File() + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
