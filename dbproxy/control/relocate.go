package control

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// refuseMoved fails unless to is empty.
func refuseMoved(to sqldb.Ref) error {
	if to == "" {
		return nil
	}
	return fault.New(fault.Precondition, "CONTROL_MOVED", "the control database has moved to %s; give that as --store", to)
}

// Relocate moves the control database of a store whose instances have all
// stopped, unless check objects. The old one refuses to open from then on. If
// Relocate is cut short, calling it again finishes the work.
func Relocate(ctx context.Context, config Config, to sqldb.URL, check func(*Control) error) (err error) {
	c, err := open(ctx, config, false, func(c *Control) error {
		switch c.moved {
		case "":
			return errors.Join(c.refuseInstances(ctx, c.db.Read), check(c))
		case sqldb.Ref(to.String()):
			return nil
		default:
			return refuseMoved(c.moved)
		}
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if to, err = c.WithPassword(to); err != nil {
		return err
	}
	target, err := sqldb.Open(ctx, to, sqldb.Options{Create: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	return c.relocate(ctx, target)
}

func (c *Control) refuseInstances(ctx context.Context, read func(context.Context, ...sqldb.Query) error) error {
	var live []string
	if err := read(ctx, c.selectInstances(&live)); err != nil || len(live) == 0 {
		return err
	}
	return fault.New(fault.Precondition, "INSTANCES_RUNNING", "stop every instance first; these are running: %s", strings.Join(live, ", "))
}

func (c *Control) relocate(ctx context.Context, target *sqldb.DB) error {
	tables, err := c.db.Tables(ctx)
	if err != nil {
		return err
	}
	if done, err := c.prepareTarget(ctx, target, tables); err != nil || done {
		return err
	}
	// The old database closes before the new one opens. A crash in between leaves the store down, but never in two places.
	if c.moved == "" {
		err := c.db.Write(ctx, func(tx *sqldb.Tx) error {
			if matched, err := tx.Exec(ctx, "UPDATE store SET moved = ? WHERE moved = ''", target.URL().String()); err != nil {
				return err
			} else if matched == 0 {
				return refuseMoved("another place")
			}
			return c.refuseInstances(ctx, tx.Read)
		})
		if err != nil {
			return err
		}
	}
	return target.Write(ctx, func(tx *sqldb.Tx) error {
		for _, table := range tables {
			if err := c.copyTable(ctx, tx, target, table); err != nil {
				return fmt.Errorf("copy %s: %w", table, err)
			}
		}
		tx.Queue("UPDATE store SET moved = ''")
		return nil
	})
}

// prepareTarget gives the target empty tables, or reports that it holds the finished move.
func (c *Control) prepareTarget(ctx context.Context, target *sqldb.DB, tables []string) (done bool, err error) {
	present, err := target.Tables(ctx)
	if err != nil {
		return false, err
	}
	var (
		id    StoreID
		moved sqldb.Ref
	)
	if slices.Contains(present, storeTable.Name) {
		if err := target.Read(ctx, sqldb.Select(sqldb.Into(&id, &moved), "SELECT id, moved FROM store")); err != nil {
			return false, err
		}
	}
	foreign := slices.ContainsFunc(present, func(table string) bool { return !slices.Contains(tables, table) }) ||
		len(present) > 0 && !slices.Contains(present, "schema_versions")
	switch {
	case id == c.id && c.moved != "":
		return true, nil
	case foreign, id != "" && (id != c.id || moved == ""):
		return false, fault.New(fault.Precondition, "TARGET_NOT_EMPTY", "%s holds other data; name a new or empty database", target.URL())
	}

	if err := errors.Join(c.db.Migrate(ctx, ddl.Control, 0), target.Migrate(ctx, ddl.Control, 0)); err != nil {
		return false, err
	}
	return false, target.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("DELETE FROM store")
		return nil
	})
}

// copyTable copies any table, since other packages keep theirs here too. It rewrites the references in columns named place.
func (c *Control) copyTable(ctx context.Context, tx *sqldb.Tx, target *sqldb.DB, table string) error {
	// MySQL gives text as bytes, which SQLite's strict tables refuse.
	var texts []string
	if target.URL().Engine() == sqldb.SQLite {
		err := tx.Read(ctx, sqldb.Select(sqldb.Append(&texts), "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'", table))
		if err != nil {
			return err
		}
	}
	tx.Queue("DELETE FROM " + table)
	return c.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		values, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i, column := range columns {
			if bytes, ok := values[i].([]byte); ok && (column == "place" || slices.Contains(texts, column)) {
				values[i] = string(bytes)
			} else if ok && bytes == nil {
				values[i] = []byte{}
			}
			if ref, ok := values[i].(string); ok && column == "place" { // It may be relative to this database.
				place, err := c.config.URL.Resolve(sqldb.Ref(ref))
				if err != nil {
					return err
				}
				values[i] = target.URL().RefTo(place)
			}
		}
		_, err = tx.Exec(ctx, "INSERT INTO "+table+" ("+strings.Join(columns, ", ")+") VALUES (?"+strings.Repeat(", ?", len(columns)-1)+")", values...)
		return err
	}, "SELECT * FROM "+table))
}
