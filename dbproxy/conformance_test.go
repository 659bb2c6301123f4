package dbproxy_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var engines = map[string]func(testing.TB) control.Config{
	"sqlite": func(t testing.TB) control.Config { return control.Config{URL: testenv.SQLite(t), Shards: 1} },
	"mysql":  func(t testing.TB) control.Config { return control.Config{URL: testenv.MySQL(t), Shards: 1} },
	"vitess": func(t testing.TB) control.Config {
		return control.Config{URL: testenv.SQLite(t), Shards: 1, Servers: []sqldb.URL{ddltest.Vitess(t)}}
	},
}

// rig is one shard as two instances see it, and its database.
type rig struct {
	a, b *dbproxy.Shard
	db   *sqldb.DB
}

func TestConformance(t *testing.T) {
	for engine, layout := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			config := layout(t)
			first, second := dbproxytest.OpenConfig(t, config), dbproxytest.OpenConfig(t, config)
			place, err := first.Control().Placement(t.Context(), 0)
			testenv.OK(t, err)
			db, err := sqldb.Open(t.Context(), place.URL, sqldb.Options{})
			testenv.OK(t, err)
			testenv.Close(t, db)
			r := rig{first.Shards()[0], second.Shards()[0], db}
			t.Run("gap-free log", r.gapFree)
			t.Run("writes fail alone", r.failAlone)
			t.Run("receipts", r.receipts)
			t.Run("bounded queue", r.bounded)
			t.Run("kinds that share an id", r.kinds)
			t.Run("fence", r.fence)
			t.Run("minimum version", r.minVersion)
			t.Run("foreign or lost shard", r.refused(config))
			testenv.OK(t, first.Close()) // and again in the cleanup
		})
	}
}

func bump(id eventlog.StreamID) dbproxy.Write { return dbproxytest.Bump(eventlog.Stream{ID: id}) }

func (r rig) exec(t *testing.T, statement string) {
	t.Helper()
	testenv.OK(t, r.db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue(statement + " WHERE shard = 0"); return nil }))
}

func (r rig) gapFree(t *testing.T) {
	var writers sync.WaitGroup
	for i := range 200 {
		writers.Go(func() {
			testenv.Equal(t, "error", []*dbproxy.Shard{r.a, r.b}[i%2].Write(t.Context(), bump(1))[0].Err, nil)
		})
	}
	writers.Wait()
	entries, head, err := r.a.Log(t.Context(), 0, 1000)
	testenv.OK(t, err)
	testenv.Equal(t, "entries", len(entries), 200)
	testenv.Equal(t, "head", head.Position, 200)
	for i, e := range entries {
		testenv.Equal(t, "position", int(e.Position), i+1)
		testenv.Equal(t, "version", int(e.Version), i+1)
	}
}

func (r rig) failAlone(t *testing.T) {
	for name, decide := range map[string]func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error){
		"refusal": func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) {
			return dbproxy.Change{}, errors.New("no")
		},
		"panic": func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) { panic("bug") },
		"gap": func(h dbproxy.Moment, r dbproxy.Stored) (dbproxy.Change, error) {
			h.Position++
			return bump(2).MakeChange(h, r)
		},
		"repeated version": func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
			return bump(2).MakeChange(h, dbproxy.Stored{})
		},
	} {
		got := r.a.Write(t.Context(), bump(2), dbproxy.Write{Stream: eventlog.Stream{ID: 2}, MakeChange: decide}, bump(2))
		testenv.OK(t, errors.Join(got[0].Err, got[2].Err))
		testenv.Equal(t, name+" failed", got[1].Err != nil, true)
		testenv.Equal(t, "version after a "+name, len(got[2].Result), len(got[0].Result)+1)
	}
}

func (r rig) receipts(t *testing.T) {
	w := bump(3)
	w.Request.Key = dbproxy.Hash{'a', 0xff, '\''}
	reused, upper := w, w
	reused.Request.Digest[0], upper.Request.Key[0] = 1, 'A'
	got := r.a.Write(t.Context(), w, w, reused)
	testenv.Equal(t, "replayed in one commit", got[1].Replayed, true)
	testenv.Is(t, got[2].Err, dbproxy.ErrRequestReused)
	testenv.Equal(t, "version under a key in another case", len(r.a.Write(t.Context(), upper)[0].Result), 2)
	testenv.OK(t, r.a.TrimReceipts(t.Context(), time.Hour))
	testenv.Equal(t, "version replayed", len(r.b.Write(t.Context(), w)[0].Result), 1)
	testenv.OK(t, r.a.TrimReceipts(t.Context(), 0))
	testenv.Equal(t, "version once forgotten", len(r.b.Write(t.Context(), w)[0].Result), 3)
}

func (r rig) bounded(t *testing.T) {
	testenv.Is(t, r.a.Write(t.Context(), make([]dbproxy.Write, 8193)...)[0].Err, dbproxy.ErrOverloaded)
	testenv.OK(t, r.a.Write(t.Context(), bump(4))[0].Err)
}

func (r rig) fence(t *testing.T) {
	for set, readable := range map[string]bool{"fence = 1": true, "fence = 2": false, "generation = 2": false} {
		r.exec(t, "UPDATE head SET "+set)
		done := make(chan error, 1)
		go func() { done <- r.a.Write(t.Context(), bump(5))[0].Err }()
		if readable {
			_, err := r.b.Head(t.Context())
			testenv.OK(t, err)
		} else {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			_, err := r.b.Head(ctx)
			cancel()
			testenv.Equal(t, "read held by "+set, err != nil, true)
		}
		select {
		case err := <-done:
			t.Fatalf("a write ended despite %s: %v", set, err)
		case <-time.After(50 * time.Millisecond):
		}
		r.exec(t, "UPDATE head SET fence = 0, generation = 1")
		testenv.OK(t, <-done)
	}
}

// Two kinds of stream have the same id, in one commit. Nothing of the one reaches the other.
func (r rig) kinds(t *testing.T) {
	const id = 1 << 40
	ctx := t.Context()
	kept := eventlog.Kind[eventlog.StreamID]{Number: 0, MaxID: id}
	purged := eventlog.Kind[eventlog.StreamID]{Number: 15, MaxID: id}
	queues := []eventlog.Queue{{Step: "check", Status: 1, Since: 1, Tasks: 1}}
	write := func(kind eventlog.Kind[eventlog.StreamID], entryType eventlog.Type) dbproxy.Write {
		return dbproxy.Write{Stream: kind.Stream(id), MakeChange: func(now dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
			at := now.Position + 1
			change := dbproxy.Change{
				Entries:  []eventlog.Entry{{Position: at, Stream: kind.Stream(id), Type: entryType, Version: 1, Payload: []byte{}}},
				Snapshot: eventlog.Snapshot{State: []byte{byte(kind.Number)}}, Queues: dbproxy.Requeue{From: queues},
			}
			if entryType != eventlog.TypePurge {
				change.Texts, change.Queues.To = eventlog.Texts{at: []byte("text")}, queues
				change.Snapshot.Refs, change.Snapshot.Due, change.Snapshot.Owner = []eventlog.Position{at}, 1, 7
			}
			if entryType == eventlog.TypeChange {
				change.Queues.From = nil
			}
			return change, nil
		}}
	}
	for _, writes := range [][]dbproxy.Write{
		{write(kept, eventlog.TypeChange), write(purged, eventlog.TypeChange), write(purged, eventlog.TypeStep)},
		{write(purged, eventlog.TypePurge)},
	} {
		for _, outcome := range r.a.Write(ctx, writes...) {
			testenv.OK(t, outcome.Err)
		}
	}
	for kind, want := range map[eventlog.Kind[eventlog.StreamID]]struct{ entries, others int }{kept: {1, 1}, purged: {3, 0}} {
		streams := dbproxy.StreamsOf(kind, r.b)
		record, _, noRecord := streams.Record(ctx, id)
		entries, noEntries := streams.History(ctx, id)
		waiting, noWaiting := streams.Next(ctx, "check", 1, 10)
		due, noDue := streams.Due(ctx, 10)
		owned, noOwned := streams.OwnedBy(ctx, 7, 0, 10)
		testenv.OK(t, errors.Join(noRecord, noEntries, noWaiting, noDue, noOwned))
		var positions []eventlog.Position
		for _, entry := range entries {
			testenv.Equal(t, "the entry's stream", entry.Stream, kind.Stream(id))
			positions = append(positions, entry.Position)
		}
		texts, err := r.b.Texts(ctx, positions)
		testenv.OK(t, err)
		testenv.Equal(t, "the state", record.State[0], byte(kind.Number))
		testenv.Equal(t, "entries", len(entries), want.entries)
		testenv.Equal(t, "texts, and rows queued, due and owned", [4]int{len(texts), len(waiting), len(due), len(owned)}, [4]int{want.others, want.others, want.others, want.others})
	}
	purges, err := r.b.Purges(ctx, 0, 1<<40)
	testenv.OK(t, err)
	testenv.Equal(t, "only the one was purged", slices.Equal(purges, []eventlog.Stream{purged.Stream(id)}), true)
}

// A newer program stores a fact that this one would overlook.
func (r rig) minVersion(t *testing.T) {
	raise := func(version eventlog.ProgramVersion) error {
		w := bump(6)
		w.MakeChange = func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
			change, err := bump(6).MakeChange(now, stored)
			change.MinVersion = version
			return change, err
		}
		return r.a.Write(t.Context(), w)[0].Err
	}
	testenv.OK(t, errors.Join(raise(eventlog.ThisProgram), raise(0)))
	head, err := r.b.Head(t.Context())
	testenv.OK(t, err)
	testenv.Equal(t, "the minimum, which never falls", head.MinVersion, eventlog.ThisProgram)

	testenv.OK(t, raise(eventlog.ThisProgram+1))
	testenv.Is(t, r.b.Write(t.Context(), bump(7))[0].Err, dbproxy.ErrProgramTooOld)
	_, _, err = r.b.Log(t.Context(), 0, 1)
	testenv.Is(t, err, dbproxy.ErrProgramTooOld)
	r.exec(t, "UPDATE head SET min_version = 0")
}

func (r rig) refused(config control.Config) func(*testing.T) {
	return func(t *testing.T) {
		ctl, err := control.Open(t.Context(), config)
		testenv.OK(t, err)
		testenv.Close(t, ctl)
		r.exec(t, "UPDATE head SET store = 'other'")
		_, err = dbproxy.Open(t.Context(), ctl, testenv.Logger(t), nil)
		testenv.Equal(t, "reason", fault.From(err).Reason, "FOREIGN_SHARD")
		r.exec(t, "DELETE FROM head")
		_, err = dbproxytest.OpenConfig(t, config).Shards()[0].Head(t.Context())
		testenv.Is(t, err, sqldb.ErrMissing)
	}
}
