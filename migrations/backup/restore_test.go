package backup_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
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
		token   eventlog.Mark
		highest eventlog.Version
	)
	for range 3 {
		store := dbproxytest.Open(t, testenv.SQLite(t))
		era, err := restore(t.Context(), store, nil, path)
		testenv.OK(t, err)
		testenv.Equal(t, "a later era", era > token.Era, true)
		testenv.Equal(t, "versions above those thrown away", eventlog.Version(1).Next(era) > highest, true)
		head, err := store.ShardOf(archive.Kind.Stream(1)).Head(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "a reader with the old token need not wait", head.Mark(head.Position).Includes(token), true)

		testenv.OK(t, bump(t.Context(), store, 1, 1))
		token, highest = head.Mark(head.Position+1), eventlog.Version(1).Next(era)+1_000_000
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

func TestNarrowIDsGoOnAboveThoseThatWereLost(t *testing.T) {
	t.Parallel()
	ctx, source, target := t.Context(), filled(t, testenv.SQLite(t)), dbproxytest.Open(t, testenv.SQLite(t))
	testenv.OK(t, source.Control().ChangeIDPlan(ctx, func(plan *control.IDPlan) error {
		*plan = control.IDPlan{Term: 5, Rollout: idgen.Rollout{Percent: 10}, Free: map[control.IDSpace]idgen.Range{
			control.AIDs: {Next: 100, Last: idgen.MaxSigned32}, control.CIDs: {Next: idgen.MaxSigned32 - 9, Last: idgen.MaxSigned32},
		}}
		return nil
	}))
	path, _ := take(t, source, nil)
	_, err := restore(ctx, target, nil, path)
	testenv.OK(t, err)
	plan, err := target.Control().IDPlan(ctx)
	testenv.OK(t, err)
	testenv.Equal(t, "term, rollout and cids left", fmt.Sprint(plan.Term, plan.Rollout.Percent, plan.Free[control.CIDs].Left()), "5 10 0")
	next := plan.Free[control.AIDs].Next
	testenv.Equal(t, "aids skip an hour's worth", next > 3_600_000 && next < 5_000_000, true)
}

func TestALostControlDatabaseComesBackAndLosesNoWrite(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), filled(t, testenv.SQLite(t))
	path, manifest := take(t, store, nil)
	testenv.OK(t, bump(ctx, store, 1, 1))
	before := dump(t, store)
	issued, err := store.Control().IDs(control.AIDs).Next(ctx)
	testenv.OK(t, err)
	restoreControl := func(u sqldb.URL, lost backup.LostControl) (eventlog.Era, error) {
		_, err := manifest.RestoreControl(ctx, control.Config{URL: u}, lost)
		return 0, err
	}
	refused(t, "STORE_NOT_EMPTY")(restoreControl(store.Control().URL(), backup.LostControl{}))

	// A copy that a cut-over has fenced may have been left, so the operator must name it.
	left := copyOf(t, store, 1)
	_, err = store.Shards()[1].Fence(ctx, 1)
	testenv.OK(t, err)
	u := testenv.SQLite(t)
	refused(t, "SHARD_MOVED")(restoreControl(u, backup.LostControl{Abandon: true}))
	refused(t, "SHARD_UNREACHABLE")(restoreControl(u, backup.LostControl{Places: map[idgen.Shard]sqldb.URL{1: testenv.SQLite(t)}}))
	_, err = restoreControl(u, backup.LostControl{Places: map[idgen.Shard]sqldb.URL{1: left.URL()}})
	testenv.OK(t, err)

	again := dbproxytest.Open(t, u)
	testenv.Equal(t, "the same rows", slices.Equal(dump(t, again), before), true)
	id, err := again.Control().IDs(control.AIDs).Next(ctx)
	testenv.OK(t, err)
	testenv.Equal(t, "a later id", id > issued, true)
	for _, shard := range again.Shards() {
		head, err := shard.EnsureOpen(ctx)
		testenv.OK(t, err)
		testenv.Equal(t, "era", head.Era, 0)
	}

	// One shard is lost with it, and has missed a change of master.
	finished := dbproxy.Admission{Term: 7}
	testenv.OK(t, errors.Join(again.Shards()[0].SetAdmission(ctx, finished), again.Close(), store.Close(), sqldb.Drop(ctx, left.URL())))
	u = testenv.SQLite(t)
	without, err := manifest.RestoreControl(ctx, control.Config{URL: u}, backup.LostControl{Abandon: true})
	testenv.OK(t, err)
	testenv.Equal(t, "the shards not found", fmt.Sprint(without), "[1]")
	again = dbproxytest.Open(t, u)
	_, err = restore(ctx, again, &apiv1.LostShard{Shard: 1}, path)
	testenv.OK(t, err)
	mastery, err := again.Shards()[1].Admission(ctx)
	testenv.OK(t, err)
	testenv.Equal(t, "the restored shard's mastery", mastery, finished)
}

func TestARestoreTakesMoreRowsThanItHoldsAtOnce(t *testing.T) {
	t.Parallel()
	ctx, source, target := t.Context(), dbproxytest.Open(t, testenv.SQLite(t)), dbproxytest.Open(t, testenv.SQLite(t))
	const entries = 20
	for range entries {
		testenv.OK(t, source.ShardOf(archive.Kind.Stream(1)).Write(ctx, dbproxy.Write{Stream: archive.Kind.Stream(1), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
			at := h.Position + 1
			return dbproxy.Change{
				Entries:  []eventlog.Entry{{Position: at, Stream: archive.Kind.Stream(1), Version: eventlog.Version(at), Payload: make([]byte, 1<<20)}},
				Snapshot: eventlog.Snapshot{State: []byte{1}},
			}, nil
		}})[0].Err)
	}
	path, _ := take(t, source, nil)
	_, err := restore(ctx, target, nil, path)
	testenv.OK(t, err)
	positions, _, err := target.ShardOf(archive.Kind.Stream(1)).Positions(ctx, 0, 2*entries)
	testenv.OK(t, err)
	testenv.Equal(t, "entries", len(positions), entries)
}
