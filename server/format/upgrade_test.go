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

func TestAMySQLStoreIsUpgradedOnlyOnceOlderProgramsHaveStopped(t *testing.T) {
	t.Parallel()
	r := loadReleased(t, testenv.MySQL(t))
	stop := attend(t, r.store)
	refused := r.run(t, "schema", "apply")
	stop()
	testenv.Equal(t, "refused with "+refused.Stderr, strings.Contains(refused.Stderr, "stop every instance"), true)
	testenv.Equal(t, "the status before", r.run(t, "schema", "status").Status, 1)
	testenv.Equal(t, "the upgrade", r.run(t, "schema", "apply").Stderr, "")
	testenv.Equal(t, "the status after", r.run(t, "schema", "status").Status, 0)
}

// This fixture has archives in every state, which the one from MySQL has not.
func TestABackupOfTheFirstFormatIsRestoredIntoMySQL(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	dir, want := unpack(t, firstFormat)
	restored := servertest.Exec(t, "restore", filepath.Join(dir, backupFile), "--data", t.TempDir(), "--store", servertest.StoreFlag(store))
	testenv.Equal(t, "the restore", restored.Stderr, "")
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
