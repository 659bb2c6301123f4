package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
)

// ddlPatience is how long a statement keeps trying for a table that a long transaction holds.
const ddlPatience = time.Minute

var versionsTable = NewTable("schema_versions", "shard, part", "version, oldest")

// SchemaVersion returns the version of a part of the schema, or zero if the database lacks it.
// Parts other than the shard's are recorded under shard 0.
func (db *DB) SchemaVersion(ctx context.Context, part Part, shard int) (int, error) {
	version, _, err := db.schemaVersion(ctx, part, shard)
	return version, err
}

func (db *DB) schemaVersion(ctx context.Context, part Part, shard int) (version, oldest int, err error) {
	err = db.Read(ctx, Select(Into(&version, &oldest), "SELECT version, oldest FROM schema_versions WHERE shard = ? AND part = ?", shard, string(part)))
	switch {
	case IsNoTable(err):
		return 0, 0, nil
	case err == nil || fault.From(err).Code == fault.Unavailable:
		return version, oldest, err
	}
	if exists, again := db.HasTable(ctx, versionsTable.Name); again != nil || exists {
		return 0, 0, errors.Join(ErrUnavailable.Because(err), again)
	}
	return 0, 0, nil
}

// Migrate makes a part fit for a program that has this schema. It creates a part
// that is absent, and upgrades one in an embedded database. On a server, tables in
// use change only when a DBA says so, and a part that is behind is refused. One
// that is ahead is accepted, as it is during a roll-out, unless a step broke with the past.
func (db *DB) Migrate(ctx context.Context, schema Schema, shard int) error {
	part, steps := schema.Part, schema.Steps(db.url.Engine())
	return Retry(ctx, 5*time.Second, func() error {
		switch have, oldest, err := db.schemaVersion(ctx, part, shard); {
		case err != nil:
			return err
		case oldest > len(steps):
			return fault.New(fault.Precondition, "STORE_TOO_NEW",
				"%s has version %d of the %s schema, and this program knows only up to %d; upgrade gaojian", db.url, have, part, len(steps))
		case have >= len(steps):
			return nil
		case have > 0 && db.url.Engine() != SQLite:
			return fault.New(fault.Precondition, "STORE_BEHIND",
				"%s has version %d of the %s schema, and this program needs %d; run `gaojian schema apply` first", db.url, have, part, len(steps))
		}
		return db.Upgrade(ctx, schema, shard)
	})
}

// Upgrade runs those of the steps that a part lacks. Several processes may run it
// at once, and it resumes after a crash.
func (db *DB) Upgrade(ctx context.Context, schema Schema, shard int) error {
	part, steps := schema.Part, schema.Steps(db.url.Engine())
	have, err := db.SchemaVersion(ctx, part, shard)
	if err == nil && db.vitess {
		err = db.checkKeyspace(ctx, schema)
	}
	if err != nil {
		return err
	}
	for have < len(steps) {
		next := have + 1
		if have == 0 {
			next = len(steps) // recorded once, so that a half-made part never passes for an old one
		}
		if err := db.advance(ctx, part, shard, steps[:next], have); err != nil {
			return fmt.Errorf("take %s to version %d of the %s schema: %w", db.url, next, part, err)
		}
		have = next
	}
	return nil
}

// advance runs the steps that follow a version, and records that the part has them all.
func (db *DB) advance(ctx context.Context, part Part, shard int, steps Steps, from int) error {
	if backfill := steps[from].Backfill; backfill != nil {
		if err := backfill(ctx, db, shard); err != nil {
			return err
		}
	}
	if db.url.Engine() == MySQL {
		statements, err := db.mysqlStatements(ctx, steps, from)
		if err != nil {
			return err
		}
		if err := db.alter(ctx, append([]string{VersionsDDL}, statements...)); err != nil {
			return err
		}
	}
	if db.vitess {
		if err := db.awaitVTGate(ctx, steps.Tables()); err != nil {
			return err
		}
	}
	return db.Write(ctx, func(tx *Tx) error {
		if db.url.Engine() == SQLite {
			tx.Queue(VersionsDDL)
		}
		var have, furthest int
		err := tx.Read(ctx, Select(Into(&have), "SELECT version FROM schema_versions WHERE shard = ? AND part = ?", shard, string(part)))
		if err != nil || have >= len(steps) {
			return err
		}
		if db.url.Engine() == SQLite {
			// Shards that share a file share its tables, so a step that one of them has must not run again.
			if err := tx.Read(ctx, Select(Into(&furthest), "SELECT version FROM schema_versions WHERE part = ? ORDER BY version DESC LIMIT 1", string(part))); err != nil {
				return err
			}
			for _, ddl := range steps[min(furthest, len(steps)):].Statements() {
				tx.Queue(ddl)
			}
		}
		tx.Upsert(versionsTable, shard, string(part), len(steps), steps.Oldest())
		return nil
	})
}

// alter runs MySQL's DDL, which is not transactional and may take hours.
func (db *DB) alter(ctx context.Context, statements []string) error {
	config, err := db.url.MySQLConfig()
	if err != nil {
		return err
	}
	config.ReadTimeout = 0
	if !db.vitess {
		// Every write to a table queues behind DDL that waits for it, so that wait must be short.
		config.Params = map[string]string{"lock_wait_timeout": "1"}
	}
	pool, err := connect(config, 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, ddl := range statements {
		err := Retry(ctx, ddlPatience, func() error {
			_, err := pool.ExecContext(ctx, ddl)
			// These say that an earlier try, or another shard of the keyspace, has done it.
			if hasNumber(err, erDuplicateColumn, erDuplicateIndex, erNothingToDrop) {
				return nil
			}
			return Classify(err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
