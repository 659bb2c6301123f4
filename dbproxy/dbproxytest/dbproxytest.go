// Package dbproxytest opens stores for tests.
package dbproxytest

import (
	"testing"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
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
