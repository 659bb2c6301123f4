package faults_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/doctest"
	"github.com/gaojian/gaojian/server/servertest"
)

// One failover serves three stores, since a pair of servers is slow to make.
// Each loses a lock and an edit on shard 0, and nothing on shard 1.
func TestFailoverToAReplicaThatIsBehind(t *testing.T) {
	t.Parallel()
	primary, replica := startPair(t)
	broker := servertest.NATS(t)

	// All of this one is behind an address that moves.
	address, moving := via(t, primary.url("moving"))
	withBroker := func(c *server.Config) { c.BrokerURL = broker }
	here, there := servertest.Start(t, database(address), small, withBroker), servertest.Start(t, database(address), small, withBroker)
	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken = here.Address.URL(), subscriberToken(here.Client) })
	heard := listen(t, broker)
	// This one has its shards on the primary, and is told of the replica.
	told := servertest.Start(t, testenv.SQLite(t), small, func(c *server.Config) { c.ShardServers = []sqldb.URL{database(primary.url("told"))} })
	// This one is down meanwhile, so only its list remembers.
	down := servertest.Start(t, database(primary.url("down")), small)

	stores := []*servertest.Server{here, told, down}
	kept := make([][shards]*apiv1.Archive, len(stores))
	locked := make([]*apiv1.Archive, len(stores))
	for i, s := range stores {
		kept[i], locked[i] = publishOnEach(t, s.Client, "kept"), publishOnEach(t, s.Client, "locked")[0]
	}
	replica.stopAfter(primary)
	lost := make([]*apiv1.Archive, len(stores))
	for i, s := range stores {
		must(s.Archives.LockArchive(s.As(auth.Admin), &apiv1.LockArchiveRequest{Id: locked[i].GetBvid(), Reason: "a claim"}))
		lost[i] = revise(t, s.Client, kept[i][0], "lost")
		awaitListed(t, s.Client, creator, "lost", 1)
	}
	awaitShown(t, site.Client, lost[0], "lost", 0)
	heard.await(t, lost[0])
	// The replica never hears of this lease, whose holder goes on using it.
	survivor := here.Store.Control().IDs(control.CIDs)
	must(survivor.Next(t.Context()))
	lostLeases := must(here.Store.Control().Record(t.Context())).IDHighWater

	failOver := func() error {
		_, err := apiv1.NewShardServiceClient(told.Conn).FailOverShards(told.As(auth.Admin), &apiv1.FailOverShardsRequest{From: primary.address.String(), To: replica.url("")})
		return err
	}
	testenv.Equal(t, "with the primary alive", client.Reason(failOver()), "PRIMARY_ALIVE")
	down.Stop()
	primary.exec("SET GLOBAL super_read_only = ON")
	testenv.Equal(t, "before the promotion", client.Reason(failOver()), "DATABASE_UNUSABLE")
	primary.kill()
	replica.promote()
	moving.Aim(replica.address.String())
	const printed = "gaojian shard failover --from %s --to mysql://%s"
	testenv.Equal(t, "the guide's command", doctest.Read(t, "docs/failover.md").Commands[0].Text, fmt.Sprintf(printed, "db1:3306", "gaojian:password@db2:3306"))
	told.CLI(strings.Fields(fmt.Sprintf(printed, primary.address, "root@"+replica.address.String()))[1:]...)
	stores[2] = servertest.Start(t, database(replica.url("down")), small, func(c *server.Config) { c.DataDir = down.Config.DataDir })

	for i, s := range stores {
		testenv.Eventually(t, func() error { return want("shard 0 has a new era", s.Store.Shards()[0].Era() > 0, true) })
		awaitShown(t, s.Client, lost[i], "kept", 0)
		awaitListed(t, s.Client, creator, "lost", 0)
		relocked := must(s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: locked[i].GetBvid()}))
		testenv.Equal(t, "the lost lock", relocked.GetLockReason(), "a claim")
		testenv.Equal(t, "the lost edit is listed", strings.Contains(s.CLI("losses"), lost[i].GetBvid()), true)
		if after := revise(t, s.Client, kept[i][0], "after"); after.GetVersion() <= lost[i].GetVersion() {
			t.Errorf("version %d follows the lost version %d", after.GetVersion(), lost[i].GetVersion())
		} else if s == here {
			heard.await(t, after)
			awaitShown(t, site.Client, after, "after", 0)
		}
		awaitListed(t, s.Client, creator, "after", 1)
		testenv.Equal(t, "the era of the shard that lost nothing", must(s.Store.Shards()[1].Head(t.Context())).Era, 0)
		s.Verify()
	}
	awaitListed(t, there.Client, creator, "after", 1)
	there.Verify()

	const losses = "gaojian_shard_losses_total"
	testenv.Equal(t, "the eras begun by two instances", metric(here.Client, losses)+metric(there.Client, losses), 1)
	heard.mu.Lock()
	testenv.Equal(t, "subscribers were told", heard.resyncs > 0, true)
	heard.mu.Unlock()
	report := told.TryCLI("status").Stdout
	testenv.Equal(t, "the losses in\n"+report, fmt.Sprint(strings.Count(report, "lost history in"), strings.Contains(report, "Shard 0 lost")), "1 true")

	const tickShift = 14 // the bits of sequence and node
	id := must(there.Store.Control().IDs(control.CIDs).Next(t.Context()))
	testenv.Equal(t, "new ids are beyond the lost leases", idgen.Tick(id>>tickShift) >= lostLeases, true)
}
