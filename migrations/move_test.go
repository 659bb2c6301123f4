package migrations

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var now = Options{Cutover: true}

func refused(t *testing.T, err error, want fault.Reason) {
	t.Helper()
	if err == nil || fault.From(err).Reason != want {
		t.Errorf("got the error %v, want %s", err, want)
	}
}

func TestMoveRollBackAndDrop(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, target sqldb.URL) {
		store := testenv.SQLite(t)
		a, b, stale := open(t, store), open(t, store), open(t, store)
		a.serve()
		var l ledger
		l.write(t, a.shard, 600)
		stop, active := l.load(t, b.shard), a.place()

		_, _, err := a.Rollback(t.Context(), 0, Options{})
		refused(t, err, "NO_OLD_COPY")
		a.start(target, now)
		a.ends(job.Done)
		testenv.Equal(t, "place", a.place().String(), target.String())
		l.write(t, a.shard, 550)

		plan, _, err := a.Rollback(t.Context(), 0, Options{})
		testenv.OK(t, err)
		testenv.Equal(t, "reuse", plan.Reuse, true)
		a.ends(job.Done)
		testenv.Equal(t, "place", a.place().String(), active.String())
		testenv.Equal(t, "writable copies", a.writable(active, target), 1)

		a.start(target, now)
		a.ends(job.Done)
		_, _, err = a.Drop(t.Context(), 0, target, false)
		refused(t, err, "NO_OLD_COPY")
		_, _, err = a.Drop(t.Context(), 0, sqldb.URL{}, false)
		testenv.OK(t, err)
		a.ends(job.Done)
		_, err = sqldb.Open(t.Context(), active, sqldb.Options{})
		testenv.Is(t, err, sqldb.ErrMissing)

		// This instance has slept through it all, and its map names a database that is gone.
		l.write(t, stale.shard, 1)
		a.start(active, now)
		a.ends(job.Done)
		_, _, err = a.Drop(t.Context(), 0, target, false)
		testenv.OK(t, err)
		a.ends(job.Done)
		_, err = sqldb.Open(t.Context(), target, sqldb.Options{})
		testenv.Is(t, err, sqldb.ErrMissing)
		stop()
		l.check(t, stale.shard)
	})
}

func TestMoveIntoVitessAndOut(t *testing.T) {
	t.Parallel()
	keyspace, a := ddltest.Vitess(t), open(t, testenv.SQLite(t))
	a.serve()
	var l ledger
	for range 2 { // In full, more rows than one statement may return or delete there.
		l.write(t, a.shard, size(300, 5500))
	}
	stop := l.load(t, a.shard)
	for _, to := range []sqldb.URL{keyspace, testenv.SQLite(t)} {
		a.start(to, now)
		a.ends(job.Done)
		testenv.Equal(t, "place", a.place().String(), to.String())
	}
	stop()
	_, _, err := a.Drop(t.Context(), 0, keyspace, false)
	testenv.OK(t, err)
	a.ends(job.Done)
	testenv.Equal(t, "entries left in the keyspace", count(t, keyspace, "log WHERE shard = 0"), 0)
	l.check(t, a.shard)
}

func TestPurgesAndTrimsReachTheTarget(t *testing.T) {
	t.Parallel()
	a, target := open(t, testenv.SQLite(t)), testenv.SQLite(t)
	a.serve()
	var l ledger
	writes := size(600, 6000) // in full, more than one transaction trims
	l.write(t, a.shard, writes)
	a.start(target, Options{})
	a.ready()
	a.steer(func(s *job.Steering) { s.Pause = true })

	purge := dbproxy.Write{Stream: archive.Kind.Stream(1), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
		entry := eventlog.Entry{Position: h.Position + 1, Type: eventlog.TypePurge, Stream: archive.Kind.Stream(1), Version: 1, Payload: []byte{}}
		return dbproxy.Change{Entries: []eventlog.Entry{entry}, Snapshot: eventlog.Snapshot{State: []byte{}}}, nil
	}}
	testenv.OK(t, a.shard.Write(t.Context(), purge)[0].Err)
	execute(t, a.place(), fmt.Sprint("DELETE FROM journal WHERE seq < ", 3*writes-100))
	testenv.OK(t, a.shard.TrimReceipts(t.Context(), 0))
	journal := count(t, a.place(), "journal")

	a.steer(func(s *job.Steering) { s.Pause, s.Signals = false, []job.Signal{cutover} })
	a.ends(job.Done)
	testenv.Equal(t, "texts", count(t, target, "texts"), writes-writes/archives)
	testenv.Equal(t, "journal", count(t, target, "journal"), journal)
	testenv.Equal(t, "receipts", count(t, target, "receipts"), 0)
}

func TestWrongRowsBlockTheCutover(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, target sqldb.URL) {
		a := open(t, testenv.SQLite(t))
		a.serve()
		var l ledger
		l.write(t, a.shard, 600)
		stop, active := l.load(t, a.shard), a.place()
		for damage, want := range map[string]string{
			"UPDATE texts SET body = x'00' WHERE position = 7":                 "texts: position 7 is changed",
			"DELETE FROM log WHERE position = 501":                             "log: position 501 is missing",
			"INSERT INTO totals VALUES (0, 999, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0)": "totals: aid 999 is extra",
			"INSERT INTO journal VALUES (0, 9000000000000000000, x'00')":       "journal: seq 9000000000000000000 is extra",
		} {
			a.start(target, Options{})
			a.ready()
			execute(t, target, damage)
			_, err := a.CutOver(t.Context(), 0)
			testenv.OK(t, err)
			if problem := a.ends(job.Failed); !strings.Contains(problem, want) {
				t.Errorf("after %s the problem is %q", damage, problem)
			}
			testenv.Equal(t, "place", a.place().String(), active.String())
		}
		a.start(target, now)
		a.ends(job.Done)
		stop()
		l.check(t, a.shard)
	})
}

func TestRowsChangedOnTheWayInBlockTheCutover(t *testing.T) {
	t.Parallel()
	a, target := open(t, testenv.SQLite(t)), testenv.SQLite(t)
	var l ledger
	a.reached = func(at step) {
		if at == fencing {
			execute(t, target, "CREATE TRIGGER spoil AFTER INSERT ON texts BEGIN UPDATE texts SET body = x'00'; END")
			l.write(t, a.shard, 1)
		}
	}
	a.serve()
	a.start(target, now)
	if problem := a.ends(job.Failed); !strings.Contains(problem, "read back differently") {
		t.Errorf("the problem is %q", problem)
	}
	l.write(t, a.shard, 1)
	l.check(t, a.shard)
}

func TestChecks(t *testing.T) {
	t.Parallel()
	a := open(t, testenv.SQLite(t))
	try := func(shard idgen.Shard, to sqldb.URL) error {
		_, _, err := a.Move(t.Context(), shard, to, Options{DryRun: true})
		return err
	}
	other, orphan := testenv.SQLite(t), open(t, testenv.SQLite(t))
	execute(t, other, "CREATE TABLE orders (id INTEGER)")
	new(ledger).write(t, orphan.shard, 1)
	execute(t, orphan.place(), "DELETE FROM head")
	for _, to := range []sqldb.URL{other, a.control.URL(), open(t, testenv.SQLite(t)).place(), orphan.place()} {
		refused(t, try(0, to), "TARGET_NOT_EMPTY")
	}
	refused(t, try(0, a.place()), "ALREADY_THERE")
	refused(t, try(1, testenv.SQLite(t)), "INVALID_FIELD")

	fresh := testenv.SQLite(t)
	testenv.OK(t, try(0, fresh))
	_, err := sqldb.Open(t.Context(), fresh, sqldb.Options{})
	testenv.Is(t, err, sqldb.ErrMissing)

	execute(t, a.place(), "UPDATE schema_versions SET version = version + 1")
	refused(t, try(0, fresh), "SCHEMA_DIFFERS")
	execute(t, a.place(), "UPDATE schema_versions SET version = version - 1")

	a.start(fresh, Options{})
	testenv.Is(t, try(0, testenv.SQLite(t)), job.ErrActive)
}

func TestCancel(t *testing.T) {
	t.Parallel()
	a, target := open(t, testenv.SQLite(t)), testenv.SQLite(t)
	a.serve()
	var l ledger
	l.write(t, a.shard, 1000)
	active := a.place()
	a.start(target, Options{Cutover: true, Rate: 1})
	a.awaitJob(JobName(0), func(j job.Job) bool { return j.Progress.Done > 0 })
	a.steer(func(s *job.Steering) { s.Cancel = true })
	a.ends(job.Cancelled)
	_, err := sqldb.Open(t.Context(), target, sqldb.Options{})
	testenv.Is(t, err, sqldb.ErrMissing)

	a.start(target, Options{Cutover: true, Rate: 1})
	a.steer(func(s *job.Steering) { s.Rate = 0 })
	a.ends(job.Done)
	l.write(t, a.shard, 10)
	a.start(active, Options{})
	a.ready()
	a.steer(func(s *job.Steering) { s.Cancel = true })
	a.ends(job.Cancelled)

	plan, _, err := a.Rollback(t.Context(), 0, Options{})
	testenv.OK(t, err)
	testenv.Equal(t, "the old copy is still of use", plan.Reuse, true)
	a.ends(job.Done)
	l.check(t, a.shard)
}

func TestDropSparesTheActiveCopyUnderAnotherName(t *testing.T) {
	t.Parallel()
	a := open(t, testenv.SQLite(t))
	a.serve()
	link := filepath.Join(t.TempDir(), "link")
	testenv.OK(t, os.Symlink(filepath.Dir(a.place().File()), link))
	alias := sqldb.FileURL(filepath.Join(link, a.place().Name()))
	_, _, err := a.Move(t.Context(), 0, alias, now)
	refused(t, err, "ALREADY_THERE")

	testenv.OK(t, a.control.AddSpare(t.Context(), 0, alias))
	_, _, err = a.Drop(t.Context(), 0, alias, false)
	testenv.OK(t, err)
	a.ends(job.Failed)
	testenv.Equal(t, "writable copies", a.writable(a.place()), 1)
}

func TestShardsShareADatabase(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, shared sqldb.URL) {
		a := openConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 2})
		a.serve()
		for _, shard := range a.store.Shards() {
			journal := dbproxy.Write{MakeChange: func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) {
				return dbproxy.Change{Journal: []byte{1}}, nil
			}}
			_, j, err := a.Move(t.Context(), shard.Number(), shared, now)
			testenv.OK(t, errors.Join(err, shard.Write(t.Context(), journal)[0].Err))
			testenv.Equal(t, "status", a.awaitJob(j.Name, func(job.Job) bool { return false }).Status, job.Done)
		}
		_, _, err := a.Rollback(t.Context(), 0, Options{})
		testenv.OK(t, err)
		a.ends(job.Done)
		_, _, err = a.Drop(t.Context(), 0, shared, false)
		testenv.OK(t, err)
		a.ends(job.Done)
		for _, table := range []string{"head", "journal"} {
			testenv.Equal(t, table+" of the dropped shard", count(t, shared, table+" WHERE shard = 0"), 0)
			testenv.Equal(t, table+" of the other", count(t, shared, table+" WHERE shard = 1"), 1)
		}
	})
}

func TestSpreadIsEvenAndMovesTheFewest(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		servers, on := 1+random.IntN(10), make([]int, 1+random.IntN(16))
		before, after := make([]int, servers), make([]int, servers)
		for shard := range on {
			if on[shard] = random.IntN(servers+1) - 1; on[shard] >= 0 {
				before[on[shard]]++
			}
		}
		stayed := 0
		for shard, server := range spread(on, servers) {
			after[server]++
			if server == on[shard] {
				stayed++
			}
		}
		// Each server can keep its even share, and as many as the remainder one more.
		share, kept, over := len(on)/servers, 0, 0
		for _, n := range before {
			kept += min(n, share)
			if n > share {
				over++
			}
		}
		if slices.Max(after)-slices.Min(after) > 1 || stayed != kept+min(over, len(on)%servers) {
			t.Fatalf("%v over %d servers became %v", on, servers, spread(on, servers))
		}
	}
}
