// Package projectionstest fills and damages read models and stores for tests.
package projectionstest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

// MID is the creator of whatever this package makes.
const MID = 7

// Item returns an open archive that no store has.
func Item(aid idgen.AID, version eventlog.Version, title string, tags ...string) projections.Item {
	content := &storedpb.Content{Title: title, Tags: tags}
	return projections.Item{Archive: archive.Archive{
		AID: aid, Content: content, LiveContent: content,
		State: archive.StateOf(&storedpb.Facts{Mid: int64(MID), Version: int64(version), ShownVersion: int64(version), LiveRevision: 1, LiveText: 1, CreatedAt: 1e15}),
	}}
}

// Serve gives a model for two shards an empty build that it serves.
func Serve(t testing.TB, model projections.Model) projections.Build {
	t.Helper()
	current := projections.Builds{Current: projections.NewBuild()}
	testenv.OK(t, model.Arrange(t.Context(), projections.Builds{}, current))
	for shard := range idgen.Shard(2) {
		full := projections.Checkpoint{Mark: eventlog.Mark{Shard: shard}, Build: current.Current, Filled: idgen.MaxAID}
		testenv.OK(t, model.Apply(t.Context(), full.Next()))
	}
	testenv.OK(t, model.Arrange(t.Context(), current, projections.Builds{Served: current.Current, Current: current.Current}))
	return current.Current
}

// Put writes items to shard 0 of a model that nothing projects, as if they were one more log entry, and returns its mark.
func Put(t testing.TB, model projections.Model, items ...projections.Item) eventlog.Cursor {
	t.Helper()
	at, err := projections.CheckpointOf(t.Context(), model, 0)
	testenv.OK(t, err)
	at.Position++
	testenv.OK(t, model.Apply(t.Context(), at.Next(items...)))
	return eventlog.Cursor{at.Mark}
}

// Import stores open archives with the aids from first to last, and returns a cursor that covers them.
func Import(t testing.TB, store *dbproxy.Store, first, last idgen.AID, title string) eventlog.Cursor {
	t.Helper()
	var rows []*apiv1.ImportRow
	for aid := first; aid <= last; aid++ {
		rows = append(rows, &apiv1.ImportRow{Aid: int64(aid), Mid: MID, Title: fmt.Sprint(title, " ", aid)})
	}
	return Load(t, store, rows...)
}

// Load imports rows, and returns a cursor that covers them.
func Load(t testing.TB, store *dbproxy.Store, rows ...*apiv1.ImportRow) (all eventlog.Cursor) {
	t.Helper()
	for batch := range slices.Chunk(rows, ingest.MaxRows) {
		_, cursor, err := ingest.Load(t.Context(), command.New(store), command.Call{Actor: "admin:test", Origin: eventlog.OriginImport}, batch)
		testenv.OK(t, err)
		for _, mark := range cursor {
			all = all.Cover(mark)
		}
	}
	return all
}

// Do carries out commands on an archive, as an admin.
func Do(t testing.TB, store *dbproxy.Store, aid idgen.AID, commands ...archive.Command) {
	t.Helper()
	for _, c := range commands {
		order := command.Order{Call: command.Call{Actor: "admin:test", Origin: eventlog.OriginAPI}, AID: aid, Command: c}
		testenv.OK(t, command.New(store).Execute(t.Context(), order).Err)
	}
}

// OtherKind writes and then purges a stream of a kind that nothing knows, which has an archive's id.
// It has an entry of every type. Their payloads cannot be decoded, so they stop whoever takes them for the archive's.
func OtherKind(t testing.TB, store *dbproxy.Store, aid idgen.AID) {
	t.Helper()
	stream := eventlog.Stream{Kind: 9, ID: eventlog.StreamID(aid)}
	for _, entryType := range []eventlog.Type{eventlog.TypeChange, eventlog.TypeStep, eventlog.TypeRepair, eventlog.TypePurge} {
		write := dbproxy.Write{Stream: stream, MakeChange: func(now dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
			entry := eventlog.Entry{Position: now.Position + 1, Stream: stream, Type: entryType, Version: 99, Origin: eventlog.OriginAPI, Payload: []byte{0xff}}
			return dbproxy.Change{Entries: []eventlog.Entry{entry}, Snapshot: eventlog.Snapshot{State: entry.Payload}}, nil
		}}
		testenv.OK(t, store.ShardOf(stream).Write(t.Context(), write)[0].Err)
	}
}

// Exec runs statements on a database behind its owner's back.
func Exec(t testing.TB, u sqldb.URL, statements ...string) {
	t.Helper()
	db, err := sqldb.Open(t.Context(), u, sqldb.Options{})
	testenv.OK(t, err)
	defer db.Close()
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
		for _, statement := range statements {
			tx.Queue(statement)
		}
		return nil
	}))
}

// Run runs a task until the test ends, or until the function that it returns is called.
func Run(t testing.TB, task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	done := make(chan error, 1)
	go func() { done <- task(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("a task failed: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Settle waits until the models serve everything that the store holds.
func Settle(t testing.TB, store *dbproxy.Store, models ...projections.Model) {
	t.Helper()
	heads, err := follow.Heads(t.Context(), store)
	testenv.OK(t, err)
	for _, model := range models {
		testenv.Eventually(t, func() error {
			builds, err := model.Builds(t.Context())
			if err != nil || builds.Served == 0 || builds.Served != builds.Current {
				return fmt.Errorf("%s has the builds %+v: %w", model.Name(), builds, err)
			}
			at, err := model.Checkpoints(t.Context(), builds.Served)
			if err != nil || !at.Include(heads) {
				return fmt.Errorf("%s is at %+v: %w", model.Name(), at, err)
			}
			return nil
		})
	}
}
