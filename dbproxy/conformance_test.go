package dbproxy_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var engines = map[string]func(testing.TB) control.Config{
	"sqlite": func(t testing.TB) control.Config { return control.Config{URL: testenv.SQLite(t), Shards: 1} },
	"mysql":  func(t testing.TB) control.Config { return control.Config{URL: testenv.MySQL(t), Shards: 1} },
	"vitess": func(t testing.TB) control.Config {
		return control.Config{URL: testenv.SQLite(t), Shards: 1, Servers: []sqldb.URL{testenv.Vitess(t)}}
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
			t.Run("fence", r.fence)
			t.Run("foreign or lost shard", r.refused(config))
			testenv.OK(t, first.Close()) // and again in the cleanup
		})
	}
}

// bump appends an entry to an archive whose state has a byte for each.
func bump(aid idgen.AID) dbproxy.Write {
	return dbproxy.Write{AID: aid, Decide: func(h dbproxy.Head, r dbproxy.Record) (dbproxy.Change, error) {
		state := make([]byte, len(r.State)+1)
		entry := events.Entry{Position: h.Position + 1, AID: aid, Version: events.Version(len(state)), Payload: state}
		return dbproxy.Change{Entries: []events.Entry{entry}, Snapshot: dbproxy.Snapshot{State: state}, Result: state}, nil
	}}
}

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
	for name, decide := range map[string]func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error){
		"refusal": func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error) { return dbproxy.Change{}, errors.New("no") },
		"panic":   func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error) { panic("bug") },
		"gap": func(h dbproxy.Head, r dbproxy.Record) (dbproxy.Change, error) {
			h.Position++
			return bump(2).Decide(h, r)
		},
		"repeated version": func(h dbproxy.Head, _ dbproxy.Record) (dbproxy.Change, error) {
			return bump(2).Decide(h, dbproxy.Record{})
		},
	} {
		got := r.a.Write(t.Context(), bump(2), dbproxy.Write{AID: 2, Decide: decide}, bump(2))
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
	testenv.Equal(t, "replayed in one batch", got[1].Replayed, true)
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
