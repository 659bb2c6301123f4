package dbproxy_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestShardsSpreadOverServers(t *testing.T) {
	servers := []sqldb.URL{testenv.MySQL(t), testenv.MySQL2(t)}
	store := dbproxytest.OpenConfig(t, control.Config{URL: servers[0], Shards: 2, Servers: servers})
	for id := eventlog.StreamID(1); id <= 10; id++ {
		testenv.OK(t, store.ShardOf(eventlog.Stream{ID: id}).Write(t.Context(), bump(id))[0].Err)
	}
	for i, server := range servers {
		place, err := store.Control().Placement(t.Context(), idgen.Shard(i))
		testenv.OK(t, err)
		testenv.Equal(t, "server", place.URL.String(), server.Sibling(fmt.Sprint("shard_", i)).String())
		head, err := store.Shards()[i].Head(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "has entries", head.Position > 0, true)
	}
}
