package control_test

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Its map goes stale, so `schema apply` would upgrade old copies and report success.
func TestExistingRefusesAMovedControlDatabase(t *testing.T) {
	config := control.Config{URL: testenv.SQLite(t)}
	c, err := control.Open(t.Context(), config)
	testenv.OK(t, err)
	testenv.OK(t, c.Close())
	testenv.OK(t, control.Relocate(t.Context(), config, testenv.SQLite(t), func(*control.Control) error { return nil }))
	if _, err := control.Existing(t.Context(), config); err == nil || fault.From(err).Reason != "CONTROL_MOVED" {
		t.Errorf("got the error %v, want CONTROL_MOVED", err)
	}
}

func TestErasAreDistinctWhenTheClockIsBehind(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		const ahead eventlog.Era = 1 << 36
		c, err := control.Open(t.Context(), control.Config{URL: u})
		testenv.OK(t, err)
		testenv.Close(t, c)
		var (
			begun  sync.Map
			asking sync.WaitGroup
		)
		for range 20 {
			asking.Go(func() {
				era, err := c.NewEra(t.Context(), ahead)
				if _, twice := begun.LoadOrStore(era, true); err != nil || twice || era <= ahead {
					t.Errorf("era %d: begun twice %t, error %v", era, twice, err)
				}
			})
		}
		asking.Wait()
	})
}

// A DBA's machine has no data directory.
func TestAPasswordIsKeptWhereNoServerHasRun(t *testing.T) {
	c, err := control.Open(t.Context(), control.Config{URL: testenv.SQLite(t), PasswordFile: filepath.Join(t.TempDir(), "data", "passwords.json")})
	testenv.OK(t, err)
	testenv.Close(t, c)
	place, err := sqldb.ParseURL("mysql://gaojian:secret@127.0.0.1:1/shard")
	testenv.OK(t, err)
	testenv.OK(t, c.RememberPassword(place))
	found, err := c.Resolve(c.RefTo(place))
	testenv.OK(t, err)
	login, err := found.MySQLConfig()
	testenv.OK(t, err)
	testenv.Equal(t, "password", login.Passwd, "secret")
}
