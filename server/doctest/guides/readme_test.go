package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server/doctest"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestREADME(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "README.md")
	g.Through("serve --demo").Want("/signin/")
	g.Through("archive submit").Want("in review")
	g.Through("gaojian import")
	g.Sh("gaojian verify")
	g.Through("archive list").Want("(?s)An older video.*橘猫的一天|橘猫的一天.*An older video")
	g.Through("gaojian verify").Want(" 0 findings")

	g.StopServers()
	onRealEngines(t, g, "mysql://gaojian@db:3306/gaojian")
	g.Rest()
	g.Export("GAOJIAN_DATA", "live")
	g.Sh("gaojian import archives.csv; gaojian verify; gaojian archive list 1001").Want("An older video")
}

// onRealEngines stands the test's engines in for a page's store, search:9200 and nats:4222.
func onRealEngines(t *testing.T, g *doctest.Guide, store string) {
	t.Helper()
	mysql := testenv.MySQLText(t, testenv.MySQLVar)
	g.Replace(store, mysql)
	g.Replace("https://search:9200", testenv.Require(t, testenv.SearchVar))
	g.Replace("nats://nats:4222", servertest.NATS(t))
	g.Export("GAOJIAN_SEARCH_SHARDS", "1")

	// The indexes bear the store's id, and go when the test ends.
	u, err := sqldb.ParseURL(mysql)
	testenv.OK(t, err)
	c, err := control.Open(t.Context(), control.Config{URL: u, Shards: 2})
	testenv.OK(t, err)
	testenv.Close(t, c)
	elastictest.Open(t, c.ID())
	t.Cleanup(g.StopServers)
}
