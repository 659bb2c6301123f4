package backup_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/backup"
)

// bump gives an archive one more entry, text, receipt and view.
func bump(ctx context.Context, store *dbproxy.Store, aid idgen.AID, request int) error {
	w := dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
		at := h.Position + 1
		return dbproxy.Change{
			Entries:        []eventlog.Entry{{Position: at, Type: eventlog.TypeChange, Stream: archive.Kind.Stream(aid), Version: eventlog.Version(at), Time: h.Now, Payload: []byte{0, '\''}}},
			Texts:          eventlog.Texts{at: []byte("稿件")},
			Snapshot:       eventlog.Snapshot{State: []byte{1}, Refs: []eventlog.Position{at}},
			ImportedTotals: &dbproxy.Sums{int64(at)},
		}, nil
	}}
	copy(w.Request.Key[:], fmt.Sprint(aid, " ", request))
	return store.ShardOf(archive.Kind.Stream(aid)).Write(ctx, w)[0].Err
}

func filled(t *testing.T, u sqldb.URL) *dbproxy.Store {
	t.Helper()
	store := dbproxytest.Open(t, u)
	for aid := idgen.AID(1); aid <= 10; aid++ {
		testenv.OK(t, bump(t.Context(), store, aid, 0))
	}
	return store
}

func take(t *testing.T, store *dbproxy.Store, since *backup.Manifest) (string, backup.Manifest) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	manifest, err := backup.Save(path, func(out io.Writer) error { return backup.Take(t.Context(), store, since, out) })
	testenv.OK(t, err)
	return path, manifest
}

func restore(ctx context.Context, store *dbproxy.Store, lost *apiv1.LostShard, paths ...string) (eventlog.Era, error) {
	chain, err := backup.OpenChain(paths...)
	if err != nil {
		return 0, err
	}
	defer chain.Close()
	return chain.Restore(ctx, store, lost)
}

func copyOf(t *testing.T, store *dbproxy.Store, shard idgen.Shard) *dbproxy.Copy {
	t.Helper()
	place, err := store.Control().Placement(t.Context(), shard)
	testenv.OK(t, err)
	c, err := dbproxy.OpenCopy(t.Context(), place.URL, shard)
	testenv.OK(t, err)
	testenv.Close(t, c)
	return c
}

// dump returns every row of a store.
func dump(t *testing.T, store *dbproxy.Store) (rows []string) {
	t.Helper()
	for _, shard := range store.Shards() {
		c := copyOf(t, store, shard.Number())
		for _, table := range dbproxy.Tables() {
			testenv.OK(t, c.Read(t.Context(), table.Whole(), func(p dbproxy.Patch) error {
				for _, row := range p.Rows {
					rows = append(rows, fmt.Sprintf("%d %s %x", shard.Number(), table, row))
				}
				return nil
			}))
		}
	}
	return rows
}

func refused(t *testing.T, reason fault.Reason) func(eventlog.Era, error) {
	return func(_ eventlog.Era, err error) {
		t.Helper()
		if err == nil || fault.From(err).Reason != reason {
			t.Errorf("got the error %v, want %s", err, reason)
		}
	}
}

func TestBackupsUnderLoadAreExactOnAnyEngine(t *testing.T) {
	t.Parallel()
	for name, layout := range map[string]func(*testing.T) (sqldb.URL, control.Config){
		"sqlite to sqlite": func(t *testing.T) (sqldb.URL, control.Config) {
			return testenv.SQLite(t), control.Config{URL: testenv.SQLite(t), Shards: 2}
		},
		"mysql to vitess": func(t *testing.T) (sqldb.URL, control.Config) {
			return testenv.MySQL(t), control.Config{URL: testenv.SQLite(t), Shards: 2, Servers: []sqldb.URL{ddltest.Vitess(t)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := layout(t)
			source, ctx := filled(t, from), t.Context()
			load, stop := context.WithCancel(ctx)
			var writers sync.WaitGroup
			for aid := idgen.AID(1); aid <= 8; aid++ {
				writers.Go(func() {
					for i := 1; i < 2000 && load.Err() == nil; i++ {
						testenv.Equal(t, "a write during the backup", bump(ctx, source, aid, i), nil)
					}
				})
			}
			full, first := take(t, source, nil)
			second, cut := take(t, source, &first)
			stop()
			writers.Wait()

			// No row is from after the cut, and none from before it is missing.
			midway := dbproxytest.Open(t, testenv.SQLite(t))
			_, err := restore(ctx, midway, nil, full, second)
			testenv.OK(t, err)
			for i, shard := range midway.Shards() {
				entries, head, err := shard.Log(ctx, 0, 1<<20)
				testenv.OK(t, err)
				testenv.Equal(t, "point", head.Point(), cut.Shards[i].Point)
				testenv.Equal(t, "entries", len(entries), int(head.Position))
				last := map[idgen.AID]eventlog.Position{}
				for _, e := range entries {
					last[archive.AIDOf(e)] = e.Position
				}
				records, err := dbproxytest.Records(ctx, archive.Kind.Kind, shard)
				testenv.OK(t, err)
				testenv.Equal(t, "archives", len(records), len(last))
				for _, r := range records {
					testenv.Equal(t, "snapshot and totals", [2]int64{int64(r.Position), r.Totals.Counts[0]}, [2]int64{int64(last[r.ID]), int64(last[r.ID])})
				}
			}

			testenv.OK(t, source.Shards()[0].TrimReceipts(ctx, 0))
			third, _ := take(t, source, &cut)
			target := dbproxytest.OpenConfig(t, to)
			_, err = restore(ctx, target, nil, third, full, second)
			testenv.OK(t, err)
			testenv.Equal(t, "the same rows", slices.Equal(dump(t, target), dump(t, source)), true)
			take(t, target, nil)
		})
	}
}

func TestEveryDamageIsRefused(t *testing.T) {
	t.Parallel()
	path, _ := take(t, filled(t, testenv.SQLite(t)), nil)
	good, err := os.ReadFile(path)
	testenv.OK(t, err)
	try := func(what string, content []byte) {
		testenv.OK(t, os.WriteFile(path, content, 0o600))
		if _, err := backup.OpenChain(path); err == nil || fault.From(err).Code != fault.Invalid {
			t.Fatalf("%s: got the error %v", what, err)
		}
	}
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1 << (i % 8)
		try(fmt.Sprint("a flipped bit in byte ", i), flipped)
		try(fmt.Sprint("cut at ", i), good[:i])
	}
	try("an added byte", append(good, '\n'))
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	ctx, source, empty := t.Context(), filled(t, testenv.SQLite(t)), dbproxytest.Open(t, testenv.SQLite(t))
	full, first := take(t, source, nil)
	second, next := take(t, source, &first)
	third, _ := take(t, source, &next)
	before := dump(t, source)

	for _, paths := range [][]string{{second}, {full, third}, {full, full}, {full, second, second}} {
		refused(t, "BROKEN_CHAIN")(restore(ctx, empty, nil, paths...))
	}
	refused(t, "STORE_NOT_EMPTY")(restore(ctx, source, nil, full))
	refused(t, "SHARD_NOT_LOST")(restore(ctx, source, &apiv1.LostShard{Shard: 1, Abandon: true}, full))
	refused(t, "FOREIGN_BACKUP")(restore(ctx, empty, &apiv1.LostShard{Shard: 1}, full))
	refused(t, "SHARD_COUNT_DIFFERS")(restore(ctx, dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1}), nil, full))
	testenv.Is(t, backup.Take(ctx, empty, &first, io.Discard), backup.ErrNeedsFull)
	next.Columns["log"] = []string{"position"} // as before an upgrade
	testenv.Is(t, backup.Take(ctx, source, &next, io.Discard), backup.ErrNeedsFull)
	first.Shards[0].Check++ // as after a failover that lost the entry
	testenv.Is(t, backup.Take(ctx, source, &first, io.Discard), backup.ErrNeedsFull)

	testenv.Equal(t, "the source is as it was", slices.Equal(dump(t, source), before), true)
	testenv.Equal(t, "rows in the empty store", len(dump(t, empty)), 0)
	testenv.OK(t, errors.Join(bump(ctx, source, 1, 1), bump(ctx, empty, 1, 1)))
}

func TestAFailedBackupLeavesNoFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, end := range []error{io.ErrUnexpectedEOF, nil} {
		_, err := backup.Save(filepath.Join(dir, "backup"), func(out io.Writer) error {
			_, _ = io.WriteString(out, "half")
			return end
		})
		left, _ := os.ReadDir(dir)
		testenv.Equal(t, "failed and left nothing", err != nil && len(left) == 0, true)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnInterruptedRestoreServesNothingAndRunsAgain(t *testing.T) {
	t.Parallel()
	source, target := filled(t, testenv.SQLite(t)), dbproxytest.Open(t, testenv.SQLite(t))
	path, _ := take(t, source, nil)
	chain, err := backup.OpenChain(path)
	testenv.OK(t, err)
	testenv.Close(t, chain)
	chain.Watch(writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }))
	_, err = chain.Restore(t.Context(), target, nil)
	testenv.Is(t, err, io.ErrClosedPipe)
	head, err := copyOf(t, target, 0).Head(t.Context())
	testenv.OK(t, err)
	testenv.Equal(t, "fence", head.Fence, dbproxy.Standby)

	era, err := restore(t.Context(), target, nil, path)
	testenv.OK(t, err)
	testenv.Equal(t, "a later era", era > head.Era, true)
	testenv.Equal(t, "the same rows", slices.Equal(dump(t, target), dump(t, source)), true)
}

func TestALostShardComesBack(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx, store := t.Context(), filled(t, u)
		path, manifest := take(t, store, nil)
		var last eventlog.Era
		for _, to := range []string{"", testenv.SQLite(t).String()} {
			place, err := store.Control().Placement(ctx, 1)
			testenv.OK(t, err)
			if u.Engine() == sqldb.SQLite { // MySQL's store goes on serving.
				testenv.OK(t, store.Close())
			}
			testenv.OK(t, sqldb.Drop(ctx, place.URL))
			if u.Engine() == sqldb.SQLite {
				store = dbproxytest.Open(t, u)
			}

			era, err := restore(ctx, store, &apiv1.LostShard{Shard: 1, To: to}, path)
			testenv.OK(t, err)
			head, err := store.Shards()[1].EnsureOpen(ctx)
			testenv.OK(t, err)
			testenv.Equal(t, "point", head.Point(), manifest.Shards[1].Point)
			testenv.Equal(t, "an era that the lost copy never had", head.Era == era && era > last, true)
			other, err := store.Shards()[0].Head(ctx)
			testenv.OK(t, err)
			testenv.Equal(t, "the other shard's era", other.Era, 0)
			last = era
		}
		testenv.Is(t, backup.Take(ctx, store, &manifest, io.Discard), backup.ErrNeedsFull)
	})
}

func TestNoIDIsIssuedTwice(t *testing.T) {
	t.Parallel()
	ctx, source := t.Context(), filled(t, testenv.SQLite(t))
	path, _ := take(t, source, nil)
	// After its backup, the store restarts so often that its ids run ahead of the clock.
	var highest int64
	for range 3 * idgen.Nodes {
		id, err := source.Control().IDs(control.AIDs).Next(ctx)
		testenv.OK(t, err)
		highest = max(highest, id)
	}
	target := dbproxytest.Open(t, testenv.SQLite(t))
	_, err := restore(ctx, target, nil, path)
	testenv.OK(t, err)
	id, err := target.Control().IDs(control.AIDs).Next(ctx)
	testenv.OK(t, err)
	testenv.Equal(t, "above every id of the lost store", id > highest, true)
}
