package migrations

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var long = os.Getenv("GAOJIAN_TEST_LONG") != ""

func size(usual, full int) int {
	if long {
		return full
	}
	return usual
}

// instance is one server's view of a store with a single shard.
type instance struct {
	*Mover
	t     *testing.T
	shard *dbproxy.Shard
}

func open(t *testing.T, u sqldb.URL) *instance {
	t.Helper()
	return openConfig(t, control.Config{URL: u, Shards: 1})
}

func openConfig(t *testing.T, config control.Config) *instance {
	t.Helper()
	config.PasswordFile = filepath.Join(t.TempDir(), "passwords.json")
	store, log := dbproxytest.OpenConfig(t, config), slog.New(slog.DiscardHandler)
	leases := store.Control().Leases(rand.Text(), log)
	board := job.NewBoard(store.Control(), leases, log)
	return &instance{Mover: NewMover(store, leases, board, log), t: t, shard: store.Shards()[0]}
}

// background runs a task until stop is called or the test ends.
func background(t *testing.T, task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = task(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// serve lets the instance run jobs. It returns what makes it give up its leases.
func (in *instance) serve() (release func()) {
	release = background(in.t, in.leases.Run)
	background(in.t, in.board.Run)
	return release
}

func (in *instance) start(to sqldb.URL, options Options) {
	in.t.Helper()
	_, _, err := in.Move(in.t.Context(), 0, to, options)
	testenv.OK(in.t, err)
}

func (in *instance) awaitJob(name job.Name, enough func(job.Job) bool) (j job.Job) {
	in.t.Helper()
	for { // A slow machine may take as long as it likes while the job advances.
		last := j.Progress
		testenv.Eventually(in.t, func() (err error) {
			j, err = in.board.Get(in.t.Context(), name)
			if err == nil && j.Status == job.Active && !enough(j) && (j.Progress == last || j.Problem != "" || j.Progress.Phase == PhaseReady) {
				return fmt.Errorf("the job is at %+v: %s", j.Progress, j.Problem)
			}
			return err
		})
		if j.Status != job.Active || enough(j) {
			return j
		}
	}
}

// ends waits for the shard's job to end in a status, and returns its problem.
func (in *instance) ends(want job.Status) string {
	in.t.Helper()
	j := in.awaitJob(JobName(0), func(job.Job) bool { return false })
	if j.Status != want {
		in.t.Fatalf("the job ended as %s, want %s: %s", j.Status, want, j.Problem)
	}
	return j.Problem
}

func (in *instance) ready() {
	in.t.Helper()
	if j := in.awaitJob(JobName(0), func(j job.Job) bool { return j.Progress.Phase == PhaseReady }); j.Status != job.Active {
		in.t.Fatalf("the job ended as %s: %s", j.Status, j.Problem)
	}
}

func (in *instance) steer(steer func(*job.Steering)) {
	in.t.Helper()
	_, err := in.board.Steer(in.t.Context(), JobName(0), steer)
	testenv.OK(in.t, err)
}

func (in *instance) place() sqldb.URL {
	in.t.Helper()
	p, err := in.control.Placement(in.t.Context(), 0)
	testenv.OK(in.t, err)
	return p.URL
}

// writable returns how many of the copies would take a write.
func (in *instance) writable(places ...sqldb.URL) (n int) {
	in.t.Helper()
	for _, place := range places {
		head, err := in.survey(in.t.Context(), place, 0)
		testenv.OK(in.t, err)
		if head.Store != "" && head.Fence == dbproxy.Unfenced {
			n++
		}
	}
	return n
}

// ledger makes writes that touch every kind of table, and remembers how many.
type ledger struct{ written atomic.Int64 }

const archives = 50

func (l *ledger) next() dbproxy.Write {
	n := l.written.Add(1)
	w := dbproxy.Write{Stream: archive.Kind.Stream(idgen.AID(1 + n%archives))}
	copy(w.Request.Key[:], fmt.Sprint(n))
	w.MakeChange = func(h dbproxy.Moment, r dbproxy.Stored) (dbproxy.Change, error) {
		state, at := slices.Concat(r.State, []byte{byte(n)}), h.Position+1
		return dbproxy.Change{
			Entries:        []eventlog.Entry{{Position: at, Type: eventlog.TypeChange, Stream: w.Stream, Version: eventlog.Version(len(state)), Actor: "稿件", Payload: []byte{0, '\'', 0xff}}},
			Texts:          eventlog.Texts{at: []byte(fmt.Sprint("text ", at))},
			Snapshot:       eventlog.Snapshot{State: state, Refs: []eventlog.Position{at}},
			ImportedTotals: &dbproxy.Sums{int64(len(state))},
			Journal:        []byte{},
		}, nil
	}
	return w
}

func (l *ledger) write(t *testing.T, shard *dbproxy.Shard, n int) {
	writes := make([]dbproxy.Write, n)
	for i := range writes {
		writes[i] = l.next()
	}
	for _, outcome := range shard.Write(context.WithoutCancel(t.Context()), writes...) {
		if outcome.Err != nil {
			t.Errorf("a write failed: %v", outcome.Err)
			return
		}
	}
}

// load keeps writing, and trimming receipts, until stop is called.
func (l *ledger) load(t *testing.T, shard *dbproxy.Shard) (stop func()) {
	return background(t, func(ctx context.Context) error {
		for i := 1; ctx.Err() == nil && !t.Failed(); i++ {
			l.write(t, shard, 3)
			if i%10 == 0 {
				testenv.Equal(t, "trim", shard.TrimReceipts(context.WithoutCancel(ctx), 100*time.Millisecond), nil)
			}
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	})
}

// check fails unless the shard holds each write exactly once.
func (l *ledger) check(t *testing.T, shard *dbproxy.Shard) {
	t.Helper()
	want := int(l.written.Load())
	entries, head, err := shard.Log(t.Context(), 0, want+1)
	testenv.OK(t, err)
	testenv.Equal(t, "entries", len(entries), want)
	testenv.Equal(t, "position", int(head.Position), want)
	records, err := dbproxytest.Records(t.Context(), archive.Kind.Kind, shard)
	testenv.OK(t, err)
	sum := 0
	for _, r := range records {
		sum += len(r.State)
		testenv.Equal(t, "views", int(r.Totals.Counts[0]), len(r.State))
		testenv.Equal(t, "text", string(r.Texts[r.Position]), fmt.Sprint("text ", r.Position))
	}
	testenv.Equal(t, "writes in snapshots", sum, want)
}

func execute(t *testing.T, u sqldb.URL, statement string) {
	t.Helper()
	db, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true})
	testenv.OK(t, err)
	defer db.Close()
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue(statement); return nil }))
}

func count(t *testing.T, u sqldb.URL, from string) (n int) {
	t.Helper()
	db, err := sqldb.Open(t.Context(), u, sqldb.Options{})
	testenv.OK(t, err)
	defer db.Close()
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(&n), "SELECT COUNT(*) FROM "+from)))
	return n
}
