package acceptance_test

import (
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// withVitess is testenv.EachEngine, and also a store of so many shards in a Vitess keyspace.
func withVitess(t *testing.T, shards int, test func(*testing.T, sqldb.URL)) {
	t.Helper()
	testenv.EachEngine(t, test)
	t.Run("vitess", func(t *testing.T) {
		t.Parallel()
		config := control.Config{URL: testenv.MySQL(t), Shards: shards, Servers: []sqldb.URL{ddltest.Vitess(t)}}
		testenv.OK(t, dbproxytest.OpenConfig(t, config).Close())
		test(t, config.URL)
	})
}
