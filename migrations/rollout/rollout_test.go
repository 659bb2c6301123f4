package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/rollout"
)

var nextStep = map[string][]string{
	"sqlite": {"ALTER TABLE snapshots ADD COLUMN note INTEGER NOT NULL DEFAULT 0", "CREATE INDEX snapshots_note ON snapshots (shard, note)"},
	"mysql": {
		"ALTER TABLE snapshots ADD COLUMN note INT NOT NULL DEFAULT 0, ALGORITHM=INSTANT",
		"ALTER TABLE snapshots ADD KEY snapshots_note (shard, note), LOCK=NONE",
	},
}

// nextRelease returns the schema of a program that has one more step for the shards.
func nextRelease(statements map[string][]string, breaking bool) []sqldb.Schema {
	next := ddl.Shard
	next.Steps = func(engine sqldb.Engine) sqldb.Steps {
		return append(ddl.Shard.Steps(engine), sqldb.Step{Statements: statements[string(engine)], Breaking: breaking})
	}
	return []sqldb.Schema{next}
}

type rig struct {
	rollout.Rollout
	t     *testing.T
	store *dbproxy.Store
}

func newRig(t *testing.T, config control.Config) *rig {
	store := dbproxytest.OpenConfig(t, config)
	return &rig{rollout.Rollout{Control: store.Control(), Public: config.URL.Sibling("public")}, t, store}
}

func (r *rig) db(shard idgen.Shard) *sqldb.DB {
	place, err := r.Control.Placement(r.t.Context(), shard)
	testenv.OK(r.t, err)
	db, err := sqldb.Open(r.t.Context(), place.URL, sqldb.Options{})
	testenv.OK(r.t, err)
	testenv.Close(r.t, db)
	return db
}

func exec(ctx context.Context, db *sqldb.DB, statement string) error {
	return db.Write(ctx, func(tx *sqldb.Tx) error { tx.Queue(statement); return nil })
}

// expect checks which databases are behind and which have drifted, and returns the drift.
func (r *rig) expect(want string) (drift string) {
	r.t.Helper()
	statuses, err := r.Status(r.t.Context())
	testenv.OK(r.t, err)
	var got []string
	for _, s := range statuses {
		testenv.Equal(r.t, "problem", s.Problem, "")
		if s.Behind() {
			got = append(got, s.Name+" behind")
		}
		if len(s.Drift) > 0 {
			got, drift = append(got, s.Name+" drifted"), drift+strings.Join(s.Drift, "\n")
		}
	}
	testenv.Equal(r.t, fmt.Sprintf("with the drift %q, status", drift), strings.Join(got, ", "), want)
	return drift
}

func (r *rig) apply(options rollout.Options) error {
	options.Done = func(rollout.Status, bool) {}
	return r.Apply(r.t.Context(), options)
}

// serve writes as the old program until stop is called, and expects no write to fail.
func (r *rig) serve() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for aid := idgen.AID(1); ctx.Err() == nil; aid++ {
			w := dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
				return dbproxy.Change{
					Entries:  []eventlog.Entry{{Position: h.Position + 1, Stream: archive.Kind.Stream(aid), Version: 1, Payload: []byte{1}}},
					Snapshot: eventlog.Snapshot{State: []byte{1}},
				}, nil
			}}
			testenv.Equal(r.t, "a write during the roll-out", r.store.ShardOf(archive.Kind.Stream(aid)).Write(context.WithoutCancel(ctx), w)[0].Err, nil)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func TestRolloutWhileServing(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx, engine, r := t.Context(), string(u.Engine()), newRig(t, control.Config{URL: u, Shards: 3})
		r.expect("")
		stop := r.serve()
		r.Schemas, r.Canary = nextRelease(nextStep, false), 1
		r.expect("shard 1 behind, shard 2 behind, shard 0 behind")

		r.Schemas = nextRelease(map[string][]string{engine: {nextStep[engine][0], "no such statement"}}, false)
		testenv.Equal(t, "a bad step fails", r.apply(rollout.Options{}) != nil, true)
		r.Schemas = nextRelease(nextStep, false)
		if u.Engine() == sqldb.MySQL { // Its DDL cannot be rolled back.
			r.expect("shard 1 behind, shard 1 drifted, shard 2 behind, shard 0 behind")
		}
		testenv.OK(t, r.apply(rollout.Options{CanaryOnly: true}))
		r.expect("shard 2 behind, shard 0 behind")

		canary := r.db(1)
		testenv.OK(t, exec(ctx, canary, "CREATE INDEX by_hand ON log (shard, time)"))
		testenv.Equal(t, "reason", fault.From(r.apply(rollout.Options{})).Reason, "SCHEMA_DRIFT")
		testenv.Equal(t, "names the index", strings.Contains(r.expect("shard 1 drifted, shard 2 behind, shard 0 behind"), "by_hand"), true)
		testenv.OK(t, r.apply(rollout.Options{IgnoreDrift: true}))
		r.expect("shard 1 drifted")
		stop()

		// The old program can still restart, and the new one starts.
		_, err := dbproxytest.OpenConfig(t, control.Config{URL: u}).Shards()[2].Head(ctx)
		testenv.OK(t, err)
		testenv.OK(t, canary.Migrate(ctx, r.Schemas[0], 1))
	})
}

func TestAServerUpgradesOnlyEmbeddedDatabases(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx, db := t.Context(), newRig(t, control.Config{URL: u, Shards: 1}).db(0)
		next := nextRelease(nextStep, true)[0]
		if err := db.Migrate(ctx, next, 0); u.Engine() == sqldb.SQLite {
			testenv.OK(t, err)
		} else {
			testenv.Equal(t, "reason", fault.From(err).Reason, "STORE_BEHIND")
			testenv.OK(t, db.Upgrade(ctx, next, 0))
		}
		testenv.Equal(t, "the old program after a breaking step", fault.From(db.Migrate(ctx, ddl.Shard, 0)).Reason, "STORE_TOO_NEW")
	})
}

func TestDriftOnMySQLIsItsOwnCure(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, control.Config{URL: testenv.MySQL(t), Shards: 1})
	db := r.db(0)
	for _, damage := range []string{
		"ALTER TABLE log DROP KEY log_stream", "ALTER TABLE texts MODIFY body BLOB", "DROP TABLE journal",
		"ALTER TABLE head ENGINE=MyISAM", "CREATE TABLE `a b` (n INT)",
	} {
		testenv.OK(t, exec(ctx, db, damage))
	}
	cures := strings.Split(r.expect("shard 0 drifted"), "\n")
	testenv.Equal(t, "cures", len(cures), 5)
	for _, cure := range cures {
		testenv.OK(t, exec(ctx, db, cure))
	}
	r.expect("")

	r.Schemas = nextRelease(map[string][]string{"mysql": {"ALTER TABLE log MODIFY kind BIGINT NOT NULL"}}, false)
	testenv.Equal(t, "reason", fault.From(r.apply(rollout.Options{})).Reason, "BLOCKING_STEP")
}

func TestRolloutOnVitess(t *testing.T) {
	t.Parallel()
	r := newRig(t, control.Config{URL: testenv.SQLite(t), Shards: 2, Servers: []sqldb.URL{ddltest.Vitess(t)}})
	db := r.db(0)
	t.Cleanup(func() { // Other tests use the keyspace's tables.
		testenv.OK(t, exec(context.Background(), db, "DROP TABLE snapshots"))
	})
	r.expect("")
	stop := r.serve()
	r.Schemas = nextRelease(nextStep, false)
	r.expect("shard 0 behind, shard 1 behind")
	testenv.OK(t, r.apply(rollout.Options{}))
	r.expect("")
	stop()
	testenv.Equal(t, "the VSchema has every table", slices.ContainsFunc(dbproxy.Tables(), func(table dbproxy.Table) bool {
		return !strings.Contains(string(ddl.VSchema()), `"`+string(table)+`"`)
	}), false)
}
