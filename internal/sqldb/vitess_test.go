package sqldb_test

import (
	"errors"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestVitess(t *testing.T) {
	t.Parallel()
	ctx, u := t.Context(), ddltest.Vitess(t)
	db, err := sqldb.Open(ctx, u, sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.Close(t, db)
	testenv.Equal(t, "recognised", db.Vitess(), true)
	testenv.OK(t, db.Migrate(ctx, ddl.Shard, 0))
	texts := sqldb.NewTable("texts", "shard, position", "body")
	count := func(shard int) (n int) {
		testenv.OK(t, db.Read(ctx, sqldb.Select(sqldb.Into(&n), "SELECT COUNT(*) FROM texts WHERE shard = ?", shard)))
		return n
	}

	t.Run("shards share the keyspace", func(t *testing.T) {
		place, err := u.ShardPlace(ctx, 3)
		testenv.OK(t, err)
		testenv.Equal(t, "place", place.String(), u.String())
		testenv.Is(t, sqldb.Drop(ctx, u), sqldb.ErrKeyspace)
		has, err := db.HasTable(ctx, "texts")
		testenv.OK(t, err)
		testenv.Equal(t, "has the table", has, true)
	})

	upgrade := func(part sqldb.Part, statement string) error {
		return db.Upgrade(ctx, sqldb.Schema{Part: part, Sharded: true, Steps: func(sqldb.Engine) sqldb.Steps {
			return sqldb.Steps{{Statements: []string{"CREATE TABLE IF NOT EXISTS journal (shard INT)", statement}}}
		}}, 0)
	}

	t.Run("a new column can be used as soon as its step is done", func(t *testing.T) {
		testenv.OK(t, upgrade("added", "ALTER TABLE journal ADD COLUMN note INT NOT NULL DEFAULT 0"))
		err := db.Read(ctx, sqldb.Select(sqldb.Into(new(int)), "SELECT j.note FROM journal j JOIN texts t ON t.shard = j.shard WHERE j.shard = 0"))
		testenv.OK(t, errors.Join(err, upgrade("dropped", "ALTER TABLE journal DROP COLUMN note")))
	})

	t.Run("a step ends though another process alters the table again", func(t *testing.T) {
		first := make(chan error, 1)
		go func() { first <- upgrade("first", "ALTER TABLE journal ADD COLUMN one INT NOT NULL DEFAULT 0") }()
		testenv.Eventually(t, func() error {
			var found int
			err := db.Read(ctx, sqldb.Select(sqldb.Into(&found),
				"SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'journal' AND column_name = 'one'"))
			if err == nil && found == 0 {
				return errors.New("the first column is not there")
			}
			return err
		})
		second := upgrade("second", "ALTER TABLE journal ADD COLUMN two INT NOT NULL DEFAULT 0")
		testenv.OK(t, errors.Join(<-first, second, upgrade("neither", "ALTER TABLE journal DROP COLUMN one, DROP COLUMN two")))
	})

	t.Run("a wrong keyspace is refused", func(t *testing.T) {
		testenv.Equal(t, "control", fault.From(db.Migrate(ctx, ddl.Control, 0)).Reason, "SHARDED_KEYSPACE")
		unrouted := ddl.Shard
		unrouted.Steps = func(sqldb.Engine) sqldb.Steps {
			return sqldb.Steps{{Statements: []string{"CREATE TABLE IF NOT EXISTS unrouted (shard INT)"}}}
		}
		testenv.Equal(t, "new table", fault.From(db.Upgrade(ctx, unrouted, 1)).Reason, "VSCHEMA_INCOMPLETE")
		_, err := sqldb.Open(ctx, u.Sibling("absent"), sqldb.Options{Create: true})
		testenv.Equal(t, "absent", fault.From(err).Reason, "NO_KEYSPACE")
	})

	t.Run("a script stops at its first error", func(t *testing.T) {
		testenv.Is(t, db.Write(ctx, func(tx *sqldb.Tx) error {
			tx.Upsert(texts, 1, 1, []byte("a"))
			tx.Insert(texts, 1, 1, []byte("b"))
			return nil
		}), sqldb.ErrDuplicate)
		testenv.Equal(t, "rows", count(1), 0)
	})

	t.Run("no transaction spans shards", func(t *testing.T) {
		for other := 1; other < 8; other++ {
			err := db.Write(ctx, func(tx *sqldb.Tx) error {
				tx.Insert(texts, 0, 1, []byte{})
				tx.Upsert(texts, other, 1, []byte{})
				return nil
			})
			testenv.Equal(t, "refused", err != nil && !errors.Is(err, sqldb.ErrUnavailable), true)
			testenv.Equal(t, "rows", count(0)+count(other), 0)
		}
	})

	t.Run("every byte survives, and a match counts", func(t *testing.T) {
		body := []byte(`';COMMIT; /* \`)
		for b := range 256 {
			body = append(body, byte(b))
		}
		var got []byte
		testenv.OK(t, db.Write(ctx, func(tx *sqldb.Tx) error {
			tx.Insert(texts, 2, 1, body)
			matched, err := tx.Exec(ctx, "UPDATE texts SET body = ? WHERE shard = 2", body)
			testenv.Equal(t, "matched", matched, 1)
			return err
		}))
		testenv.OK(t, db.Read(ctx, sqldb.Select(sqldb.Into(&got), "SELECT body FROM texts WHERE shard = 2")))
		testenv.Equal(t, "body", string(got), string(body))
	})

	t.Run("a transaction that asks for the packet limit stays on its shard", func(t *testing.T) {
		for shard := 5; shard < 8; shard++ {
			testenv.OK(t, db.Write(ctx, func(tx *sqldb.Tx) error {
				tx.Insert(texts, shard, 1, []byte{})
				testenv.OK(t, tx.Read(ctx, sqldb.Select(sqldb.Into(new(int)), "SELECT COUNT(*) FROM texts WHERE shard = ?", shard)))
				tx.Insert(texts, shard, 2, make([]byte, 1<<20))
				return nil
			}))
			testenv.Equal(t, "rows", count(shard), 2)
		}
	})

	t.Run("reads pass the limit of 10,000 rows", func(t *testing.T) {
		const rows = 10_500
		testenv.OK(t, db.Write(ctx, func(tx *sqldb.Tx) error {
			for position := range rows {
				tx.Insert(texts, 3, position, []byte{})
			}
			return nil
		}))
		var positions, none, last []int
		testenv.OK(t, db.Read(ctx,
			sqldb.Select(sqldb.Append(&positions), "SELECT position FROM texts WHERE shard = 3"),
			sqldb.Select(sqldb.Append(&none), "SELECT position FROM texts WHERE shard = 4"),
			sqldb.Select(sqldb.Append(&last), "SELECT MAX(position) FROM texts WHERE shard = 3")))
		testenv.Equal(t, "rows", [...]int{len(positions), len(none), last[0]}, [...]int{rows, 0, rows - 1})

		err := db.Write(ctx, func(tx *sqldb.Tx) error { tx.Queue("DELETE FROM texts WHERE shard = 3"); return nil })
		testenv.Equal(t, "so large a change is refused, and is no outage", err != nil && !errors.Is(err, sqldb.ErrUnavailable), true)
	})
}
