package format_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const firstFormat = "testdata/1.zip"

// attend stands for an instance of an older program, until stop is called.
func attend(t *testing.T, store sqldb.URL) (stop func()) {
	t.Helper()
	ctl, err := control.Existing(t.Context(), control.Config{URL: store})
	testenv.OK(t, err)
	leases := ctl.Leases("older", testenv.Logger(t))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = leases.Run(ctx) })
	running.Go(func() { _ = leases.Attend(ctx, nil) })
	testenv.Eventually(t, func() error {
		live, err := ctl.Instances(ctx)
		if len(live) == 0 {
			return fmt.Errorf("no instance is live: %w", err)
		}
		return nil
	})
	return func() {
		cancel()
		running.Wait()
		testenv.OK(t, ctl.Close())
	}
}

func TestAnEmbeddedStoreIsNotUpgradedUnderAnOlderProgram(t *testing.T) {
	t.Parallel()
	dir, _ := unpack(t, firstFormat)
	store := sqldb.FileURL(filepath.Join(dir, "gaojian.db"))
	defer attend(t, store)()
	_, err := server.Open(t.Context(), servertest.Config(t, store), testenv.Logger(t))
	testenv.Equal(t, "the refusal", fault.From(err).Reason, "INSTANCES_RUNNING")
}

func TestAMySQLStoreOfTheFirstFormatIsUpgraded(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	dir, want := unpack(t, firstFormat)
	run := func(args ...string) servertest.Outcome {
		return servertest.Exec(t, append(args, "--data", t.TempDir(), "--store", servertest.StoreFlag(store))...)
	}
	// The backup's rows, in the tables of schema step 1.
	testenv.Equal(t, "the restore", run("restore", filepath.Join(dir, backupFile)).Stderr, "")
	const firstVersion = "UPDATE schema_versions SET version = 1, oldest = 0"
	pt.Exec(t, store, "DROP TABLE settings, lost_changes")
	pt.Exec(t, store, firstVersion)
	for _, shard := range []string{"shard_0", "shard_1"} {
		pt.Exec(t, store.Sibling(shard), "ALTER TABLE totals DROP COLUMN changed")
		pt.Exec(t, store.Sibling(shard), firstVersion)
	}

	stop := attend(t, store)
	refused := run("schema", "apply")
	stop()
	testenv.Equal(t, "refused with "+refused.Stderr, strings.Contains(refused.Stderr, "stop every instance"), true)
	testenv.Equal(t, "the status before", run("schema", "status").Status, 1)
	testenv.Equal(t, "the upgrade", run("schema", "apply").Stderr, "")
	testenv.Equal(t, "the status after", run("schema", "status").Status, 0)
	holds(t, servertest.Start(t, store), want)
}

// Format 1 says who removed an archive only in the log. An admin removed the fixture's.
func TestWhoMayRestoreARemovalOfTheFirstFormat(t *testing.T) {
	t.Parallel()
	for actor, want := range map[string]string{"admin:cli": "DELETED_BY_STAFF", "creator:7 via gateway:web": ""} {
		dir, archives := unpack(t, firstFormat)
		deleted := archives[slices.IndexFunc(archives, func(a *apiv1.Archive) bool { return a.GetTitle() == "deleted" })]
		for _, shard := range []string{"shard_0", "shard_1"} {
			pt.Exec(t, sqldb.FileURL(filepath.Join(dir, "gaojian.db")).Sibling(shard), fmt.Sprintf("UPDATE log SET actor = '%s' WHERE aid = %d", actor, deleted.GetAid()))
		}
		s := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.DataDir = dir })
		_, err := s.Archives.RestoreArchive(s.Creator(creator), &apiv1.RestoreArchiveRequest{Id: deleted.GetBvid()})
		testenv.Equal(t, "the creator's restore after "+actor, client.Reason(err), want)
		testenv.Equal(t, "it succeeds", err == nil, want == "")
	}
}
