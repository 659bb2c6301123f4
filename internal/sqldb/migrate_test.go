package sqldb_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func execute(t *testing.T, db *sqldb.DB, statement string, args ...any) {
	t.Helper()
	testenv.OK(t, db.Write(context.WithoutCancel(t.Context()), func(tx *sqldb.Tx) error {
		tx.Queue(statement, args...)
		return nil
	}))
}

func TestMakingAShardNeedsNoRightToAlter(t *testing.T) {
	t.Parallel()
	u, user := testenv.MySQL(t), "u"+rand.Text()
	admin := open(t, u)
	execute(t, admin, "CREATE USER "+user)
	defer execute(t, admin, "DROP USER "+user)
	execute(t, admin, fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON `%s`.* TO %s", u.Name(), user))
	address, err := url.Parse(u.String())
	testenv.OK(t, err)
	address.User = url.User(user)
	limited, err := sqldb.ParseURL(address.String())
	testenv.OK(t, err)
	db := open(t, limited)
	testenv.OK(t, db.Migrate(t.Context(), ddl.Shard, 0))

	t.Run("beside another shard", func(t *testing.T) { testenv.OK(t, db.Migrate(t.Context(), ddl.Shard, 1)) })
	t.Run("after a crash halfway", func(t *testing.T) {
		execute(t, admin, "DROP TABLE queues, totals")
		execute(t, admin, "DELETE FROM schema_versions")
		testenv.OK(t, db.Migrate(t.Context(), ddl.Shard, 0))
		execute(t, db, "DELETE FROM queues WHERE kind = 1")
	})
}

func TestShardsThatShareADatabaseEachGetTheirOwners(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx, db := t.Context(), open(t, u)
		released := ddl.Shard
		released.Steps = func(engine sqldb.Engine) sqldb.Steps { return ddl.Shard.Steps(engine)[:2] }
		for shard := range 2 {
			testenv.OK(t, db.Upgrade(ctx, released, shard))
			state := []byte{1 << 3, byte(70 + shard)} // field 1 is the owner
			execute(t, db, "INSERT INTO snapshots VALUES (?, 5, 1, 0, 0, ?, ?, ?)", shard, []byte{}, state, []byte{})
		}
		if u.Engine() == sqldb.MySQL { // A crash there can leave a part of a step done.
			execute(t, db, ddl.Shard.Steps(sqldb.MySQL)[2].Statements[0])
		}

		testenv.OK(t, db.Upgrade(ctx, ddl.Shard, 2)) // A new shard must bring the old tables up to date.
		execute(t, db, "DELETE FROM queues WHERE kind = 1")
		for shard := range 2 {
			testenv.OK(t, db.Upgrade(ctx, ddl.Shard, shard))
		}
		var owners []int
		testenv.OK(t, db.Read(ctx, sqldb.Select(sqldb.Append(&owners), "SELECT owner FROM snapshots ORDER BY shard")))
		testenv.Equal(t, "the owners", fmt.Sprint(owners), "[70 71]")
	})
}
