// Package dbproxytest opens stores for tests.
package dbproxytest

import (
	"context"
	"testing"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Open opens a store of two shards at u, as one more instance would, until the test ends.
func Open(t testing.TB, u sqldb.URL) *dbproxy.Store {
	t.Helper()
	return OpenConfig(t, control.Config{URL: u, Shards: 2})
}

// OpenConfig is Open for a store of any shape.
func OpenConfig(t testing.TB, config control.Config) *dbproxy.Store {
	t.Helper()
	ctl, err := control.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Close(t, ctl)
	store, err := dbproxy.Open(t.Context(), ctl, testenv.Logger(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Close(t, store)
	return store
}

// Bump returns a write that appends an entry to a stream, whose state has a byte for each. Its result is that state.
func Bump(stream eventlog.Stream) dbproxy.Write {
	return dbproxy.Write{Stream: stream, MakeChange: func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
		state := make([]byte, len(stored.State)+1)
		entry := eventlog.Entry{Position: now.Position + 1, Stream: stream, Type: eventlog.TypeChange, Version: eventlog.Version(len(state)), Payload: state}
		return dbproxy.Change{Entries: []eventlog.Entry{entry}, Snapshot: eventlog.Snapshot{State: state}, Result: state}, nil
	}}
}

// Records reads every stream of a kind that a shard holds.
func Records[ID ~int64](ctx context.Context, kind eventlog.Kind[ID], shard *dbproxy.Shard) (records []dbproxy.Record[ID], err error) {
	var page dbproxy.Page[ID]
	for err == nil && page.Through != kind.MaxID {
		page, err = dbproxy.StreamsOf(kind, shard).PageAfter(ctx, page.Through, 1000)
		records = append(records, page.Records...)
	}
	return records, err
}
