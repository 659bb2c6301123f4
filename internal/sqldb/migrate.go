package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/migrations/schema"
)

var versionsTable = NewTable("schema_versions", "shard, part", "version")

// SchemaVersion returns the version of a part of the schema, or zero if the database lacks it.
// Parts other than the shard's are recorded under shard 0.
func (db *DB) SchemaVersion(ctx context.Context, part schema.Part, shard int) (version int, err error) {
	err = db.Read(ctx, Select(Into(&version), "SELECT version FROM schema_versions WHERE shard = ? AND part = ?", shard, string(part)))
	if err == nil || fault.From(err).Code == fault.Unavailable {
		return version, err
	}
	if exists, again := db.HasTable(ctx, versionsTable.Name); again != nil || exists {
		return 0, errors.Join(ErrUnavailable.Because(err), again)
	}
	return 0, nil
}

// HasTable reports whether the database has a table of that name.
func (db *DB) HasTable(ctx context.Context, name string) (bool, error) {
	query := "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?"
	if db.url.Engine() == SQLite {
		query = "SELECT COUNT(*) FROM sqlite_schema WHERE type = 'table' AND name = ?"
	}
	var tables int
	err := db.Read(ctx, Select(Into(&tables), query, name))
	return tables > 0, err
}

// Migrate brings a part of the schema up to the newest version, and refuses a
// database that is newer than that. Several processes may run it at once, and
// it resumes after a crash, because every step can run twice.
func (db *DB) Migrate(ctx context.Context, part schema.Part, shard int) error {
	steps := part.Steps(string(db.url.Engine()))
	return Retry(ctx, 5*time.Second, func() error {
		have, err := db.SchemaVersion(ctx, part, shard)
		if err != nil {
			return err
		}
		if have > len(steps) {
			return fault.New(fault.Precondition, "STORE_TOO_NEW",
				"%s has version %d of the %s schema, and this program knows only up to %d; upgrade gaojian", db.url, have, part, len(steps))
		}
		for _, step := range steps[have:] {
			err := db.Write(ctx, func(tx *Tx) error {
				tx.Queue(schema.Versions)
				for _, ddl := range step.Statements {
					tx.Queue(ddl)
				}
				tx.Upsert(versionsTable, shard, string(part), step.Version)
				return nil
			})
			if err != nil {
				return fmt.Errorf("migrate %s to version %d of the %s schema: %w", db.url, step.Version, part, err)
			}
		}
		return nil
	})
}

// Drop destroys the database at u, if there is one. Close it first.
func Drop(ctx context.Context, u URL) error {
	if u.Engine() == MySQL {
		return classify(u.onServer(ctx, "DROP DATABASE IF EXISTS `"+u.Name()+"`"))
	}
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Remove(u.File() + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
