package acceptance_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// refusal returns the reason for which a server does not start.
func refusal(t *testing.T, config server.Config) fault.Reason {
	t.Helper()
	instance, err := server.Open(t.Context(), config, testenv.Logger(t))
	if err == nil {
		stopped, stop := context.WithCancel(t.Context())
		stop()
		testenv.OK(t, instance.Run(stopped))
		return "it starts"
	}
	return fault.From(err).Reason
}

func TestADataDirectoryRefusesAnotherStore(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		s, other := servertest.Start(t, u, oneShard), servertest.Start(t, testenv.SQLite(t), oneShard)
		s.Stop()
		other.Stop()
		with := func(store sqldb.URL) fault.Reason {
			config := s.Config
			config.Store = store
			return refusal(t, config)
		}
		testenv.Equal(t, "with no --store", with(sqldb.URL{}), "OTHER_STORE")
		testenv.Equal(t, "with a mistyped one", with(u.Sibling("typo")), "OTHER_STORE")
		testenv.Equal(t, "with another", with(other.Config.Store), "OTHER_STORE")
		_, err := os.Stat(filepath.Join(s.Config.DataDir, "gaojian.db"))
		testenv.Is(t, err, os.ErrNotExist)

		moved := u.Sibling("moved")
		s.CLI("shard", "move-control", "--store", servertest.StoreFlag(u), "--to", servertest.StoreFlag(moved))
		testenv.Equal(t, "with its store at another address", with(moved), "it starts")

		// A directory of format 1 does not say which store it served.
		testenv.OK(t, os.Remove(filepath.Join(s.Config.DataDir, "store.json")))
		testenv.Equal(t, "an older directory with no --store", with(sqldb.URL{}), "OTHER_STORE")
		testenv.Equal(t, "an older directory with its store", with(moved), "it starts")
	})
}

// flowFile returns a file whose one flow has a step before the review.
func flowFile(t *testing.T, step string) string {
	file := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(file, fmt.Appendf(nil, "flows: [{name: f, steps: [{name: %s}, {name: review, after: [%[1]s]}]}]\n", step), 0o600))
	return file
}

func TestEveryInstanceHasTheStoresFlows(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		first := servertest.Start(t, u, oneShard, func(c *server.Config) { c.Flows = flowFile(t, "scan") })
		forgetful := servertest.Start(t, u)
		firstStep := func() string {
			a := must(t)(forgetful.Archives.SubmitArchive(forgetful.Creator(7), draft("a"))).GetArchive()
			timeline, err := apiv1.NewProductionServiceClient(forgetful.Conn).GetTimeline(forgetful.Creator(7), &apiv1.GetTimelineRequest{Id: a.GetBvid()})
			testenv.OK(t, err)
			return timeline.GetSteps()[0].GetStep()
		}
		testenv.Equal(t, "the first step without --flows", firstStep(), "scan")

		config := servertest.Config(t, u)
		config.Flows = flowFile(t, "probe")
		testenv.Equal(t, "with other flows", refusal(t, config), "OTHER_FLOWS")

		testenv.Equal(t, "an empty file's status", first.TryCLI("flows", "set", os.DevNull).Status, 1)
		first.CLI("flows", "set", config.Flows)
		testenv.Eventually(t, func() error {
			if step := firstStep(); step != "probe" {
				return fmt.Errorf("the first step is still %s", step)
			}
			return nil
		})
		testenv.Equal(t, "with the new flows", refusal(t, config), "it starts")
	})
}

func TestASecondStoreLeavesTheCSideOfTheFirstAlone(t *testing.T) {
	t.Parallel()
	place, backup := testenv.SQLite(t), filepath.Join(t.TempDir(), "backup")
	shared := func(c *server.Config) { c.Shards, c.PublicStore = 1, place }
	first := servertest.Start(t, testenv.SQLite(t), shared)
	pt.Import(t, first.Store, 1, 1, "first")
	first.Verify()
	first.CLI("backup", backup)
	restored := testenv.SQLite(t)
	first.CLI("restore", backup, "--store", servertest.StoreFlag(restored))

	staging, rehearsal := servertest.Start(t, testenv.SQLite(t), shared), servertest.Start(t, restored, shared)
	for _, s := range []*servertest.Server{staging, rehearsal} {
		pt.Import(t, s.Store, 2, 2, "second")
		testenv.Equal(t, "its repair's status", s.TryCLI("verify", "--repair").Status, 1)
		status := s.TryCLI("status").Stdout
		testenv.Equal(t, "its status says why in\n"+status, strings.Contains(status, "is left alone"), true)
	}
	pt.Import(t, first.Store, 3, 3, "first")
	first.Verify()
	testenv.OK(t, shows(t.Context(), first.Client, "1", "first 1"))

	// The first store is down for longer than a restored one waits, as it may be for a restart.
	first.Stop()
	rehearsal.TryCLI("status")
	time.Sleep(6 * time.Second)
	testenv.Equal(t, "the rehearsal still leaves it alone", strings.Contains(rehearsal.TryCLI("status").Stdout, "is left alone"), true)

	staging.Stop() // It could claim the C side in the moment when that is nobody's.
	rehearsal.Stop()
	rehearsal = servertest.Start(t, restored, shared)
	pt.Import(t, rehearsal.Store, 4, 4, "restored")
	testenv.Eventually(t, func() error { return shows(t.Context(), rehearsal.Client, "4", "restored 4") })
}
