package backup_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/backup"
)

// The stores know nothing of each other, as when a first restore is thrown away.
func TestEachRestoreOutranksTheLast(t *testing.T) {
	t.Parallel()
	path, _ := take(t, filled(t, testenv.SQLite(t)), nil)
	var (
		token   events.Mark
		highest events.Version
	)
	for range 3 {
		store := dbproxytest.Open(t, testenv.SQLite(t))
		era, err := restore(t.Context(), store, nil, path)
		testenv.OK(t, err)
		testenv.Equal(t, "a later era", era > token.Era, true)
		testenv.Equal(t, "versions above those thrown away", events.Version(1).Next(era) > highest, true)
		head, err := store.ShardOf(1).Head(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "a reader with the old token need not wait", head.Mark(head.Position).Includes(token), true)

		testenv.OK(t, bump(t.Context(), store, 1, 1))
		token, highest = head.Mark(head.Position+1), events.Version(1).Next(era)+1_000_000
	}
}

// Shards share tables in a keyspace, where their inserts deadlock on the gaps between them.
func TestARestoreOutlastsDeadlocksAndLostReplies(t *testing.T) {
	t.Parallel()
	const shards = 4
	shared, proxy := testenv.ProxiedMySQL(t)
	source := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: shards})
	for aid := idgen.AID(1); aid <= 20; aid++ {
		testenv.OK(t, bump(t.Context(), source, aid, 0))
	}
	path, _ := take(t, source, nil)

	config := control.Config{URL: testenv.SQLite(t), Shards: shards, Servers: []sqldb.URL{shared}}
	ctl, err := control.Open(t.Context(), config)
	testenv.OK(t, err)
	testenv.Close(t, ctl)
	testenv.OK(t, ctl.DB().Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("UPDATE placements SET place = ?", shared.String())
		return nil
	}))
	target := dbproxytest.OpenConfig(t, config)

	chain, err := backup.OpenChain(path)
	testenv.OK(t, err)
	testenv.Close(t, chain)
	var once sync.Once
	chain.Watch(writerFunc(func(p []byte) (int, error) {
		once.Do(proxy.LoseNextCommit)
		return len(p), nil
	}))
	_, err = chain.Restore(t.Context(), target, nil)
	testenv.OK(t, err)
	testenv.Equal(t, "lost replies", proxy.LostCommits(), 1)
	testenv.Equal(t, "the same rows", slices.Equal(dump(t, target), dump(t, source)), true)
}
