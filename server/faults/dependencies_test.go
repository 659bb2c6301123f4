package faults_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// answers are the HTTP statuses of one call of each kind.
type answers struct {
	Write, Read [shards]int
	List        int
	Cached      int // a public read of an archive that was read before
	Uncached    int
	Feed        int
	Groups      int
}

// TestDependency cuts off each dependency in turn, with every other one up.
func TestDependency(t *testing.T) {
	t.Parallel()
	links := map[string]*testenv.Proxy{}
	link := func(name, target string) (address string) {
		address, links[name] = via(t, target)
		return address
	}
	mysql := func(name string) sqldb.URL { return database(link(name, testenv.MySQLText(t, testenv.MySQLVar))) }
	store, servers := mysql("control"), []sqldb.URL{mysql("shard"), mysql("other shard")}
	public, search, broker := mysql("public"), link("search", testenv.Require(t, testenv.SearchVar)), servertest.NATS(t)
	brokerLink := link("broker", broker)
	s := servertest.Start(t, store, small, func(c *server.Config) {
		c.ShardServers, c.PublicStore, c.Search, c.BrokerURL, c.CreatorRate = servers, public, search, brokerLink, 0
	})
	elastictest.Open(t, s.Store.Control().ID())
	t.Cleanup(s.Stop)
	heard := listen(t, broker)
	on := publishOnEach(t, s.Client, "first")
	shown := publish(t, s.Client, "shown")
	awaitShown(t, s.Client, shown, "shown", 0)

	token, admin, calls := s.Token(auth.Principal{Role: auth.Creator, MID: creator}), s.Token(auth.Principal{Role: auth.Admin}), 0
	ask := func() (got answers) {
		calls++
		for i, a := range on {
			got.Write[i] = s.REST(token, "PATCH /v1/archives/"+a.GetBvid(), fmt.Sprintf(`{"title": "call %d"}`, calls)).Status
			got.Read[i] = s.REST(token, "GET /v1/archives/"+a.GetBvid(), "").Status
		}
		got.List = s.REST(token, fmt.Sprintf("GET /v1/creators/%d/archives", creator), "").Status
		got.Cached = s.REST("", "GET /v1/public/archives/"+shown.GetBvid(), "").Status
		got.Uncached = s.REST("", fmt.Sprint("GET /v1/public/archives:batchGet?ids=", calls), "").Status
		got.Feed = s.REST(admin, "GET /v1/events?topic=archive.public.v1", "").Status
		got.Groups = s.REST(admin, "GET /v1/groups", "").Status
		return got
	}
	const ok, down = http.StatusOK, http.StatusServiceUnavailable
	healthy := answers{[shards]int{ok, ok}, [shards]int{ok, ok}, ok, ok, ok, ok, ok}
	awaitHealthy := func(t *testing.T) {
		t.Helper()
		testenv.Eventually(t, func() error { return want("the answers", ask(), healthy) })
	}
	awaitHealthy(t)

	for _, row := range []struct {
		name  string
		stale bool
		fails func(*answers)
	}{
		{"shard", true, func(a *answers) { a.Write[0], a.Read[0], a.Feed = down, down, down }},
		{"control", true, func(*answers) {}},
		{"public", true, func(a *answers) { a.Uncached = down }},
		{"search", false, func(a *answers) { a.List = down }},
		{"broker", false, func(a *answers) { a.Groups = down }},
	} {
		t.Run(row.name, func(t *testing.T) {
			wanted := healthy
			row.fails(&wanted)
			links[row.name].Cut()
			defer links[row.name].Mend()
			if row.stale {
				awaitStale(t, s.Client, shown)
			}
			testenv.Equal(t, "the answers", ask(), wanted)
			meanwhile := revise(t, s.Client, on[1], "without"+row.name)

			links[row.name].Mend()
			awaitShown(t, s.Client, meanwhile, meanwhile.GetTitle(), 0)
			awaitListed(t, s.Client, creator, meanwhile.GetTitle(), 1)
			heard.await(t, meanwhile)
			awaitHealthy(t)
		})
	}

	t.Run("full", func(t *testing.T) {
		wanted := healthy
		wanted.Write[0] = down
		free := fillDisk(t, must(s.Store.Control().Placement(t.Context(), 0)).URL)
		testenv.Equal(t, "the answers", ask(), wanted)
		free()
		awaitHealthy(t)
	})
	s.Verify()
}

// fillDisk has MySQL refuse a shard's log entries with the error that InnoDB gives on a full disk.
func fillDisk(t *testing.T, shard sqldb.URL) (free func()) {
	t.Helper()
	projectionstest.Exec(t, shard, "CREATE TRIGGER disk_full BEFORE INSERT ON log FOR EACH ROW"+
		" SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table is full'")
	return func() { projectionstest.Exec(t, shard, "DROP TRIGGER disk_full") }
}
