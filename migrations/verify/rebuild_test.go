package verify_test

import (
	"net/http"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/verify"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server/servertest"
)

// threeArchives starts a server with 1 open, 2 locked and 3 in review, and keeps their first snapshots in the table "earlier".
func threeArchives(t *testing.T, u sqldb.URL) (server *servertest.Server, shard sqldb.URL) {
	server, shard = servertest.Start(t, u, oneShard), u.Sibling("shard_0")
	pt.Import(t, server.Store, 1, 2, "first")
	pt.Exec(t, shard, "CREATE TABLE earlier AS SELECT * FROM snapshots")
	admin := server.As(auth.Admin)
	_, err := server.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: "2", Reason: "a claim"})
	testenv.OK(t, err)
	_, err = server.Imports.ImportArchives(admin, &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{{Aid: 3, Mid: 1, Title: "waits", State: apiv1.State_STATE_IN_REVIEW}}})
	testenv.OK(t, err)
	pt.Settle(t, server.Store, server.List, server.Public)
	return server, shard
}

func TestRepairRebuildsSnapshotsFromTheLog(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		server, shard := threeArchives(t, u)
		for _, damage := range []string{
			"DELETE FROM snapshots",
			"REPLACE INTO snapshots SELECT * FROM earlier",
			"UPDATE snapshots SET state = x'ff' WHERE aid = 2",
			"UPDATE snapshots SET refs = x'ff' WHERE aid = 1",
			"DELETE FROM queues",
		} {
			pt.Exec(t, shard, damage)
			findings := server.Findings(true)
			testenv.Equal(t, damage+" is found", len(findings) > 0, true)
			for _, f := range findings {
				testenv.Equal(t, damage+": "+describe(f)+" is repaired", f.GetRepaired(), true)
			}
			server.Verify()
			locked, err := server.Archives.GetArchive(server.As(auth.Admin), &apiv1.GetArchiveRequest{Id: "2"})
			testenv.OK(t, err)
			testenv.Equal(t, damage+": the lock", locked.GetLockReason(), "a claim")
			testenv.Equal(t, damage+": the open archive", server.REST("", "GET /v1/public/archives/1", "").Status, http.StatusOK)
		}
	})
}

func TestRepairLeavesASnapshotThatKnowsMoreThanTheLog(t *testing.T) {
	t.Parallel()
	server, shard := threeArchives(t, testenv.SQLite(t))
	pt.Exec(t, shard, "DELETE FROM log WHERE aid = 2 AND version = 2")
	for _, f := range server.Findings(true) {
		testenv.Equal(t, describe(f)+" is repaired", f.GetRepaired(), false)
	}
	locked, err := server.Archives.GetArchive(server.As(auth.Admin), &apiv1.GetArchiveRequest{Id: "2"})
	testenv.OK(t, err)
	testenv.Equal(t, "the state", locked.GetState(), apiv1.State_STATE_LOCKED)
}

func TestAPassOverTheModelsAloneKeepsTheDocumentOfALostSnapshot(t *testing.T) {
	t.Parallel()
	server, shard := threeArchives(t, testenv.SQLite(t))
	pt.Exec(t, shard, "DELETE FROM snapshots WHERE aid = 1")
	page, err := verify.NewForModels(server.Store, server.List, server.Public).Page(t.Context(), &apiv1.VerifyRequest{Repair: true})
	testenv.OK(t, err)
	testenv.Equal(t, "findings", len(page.GetFindings()), 0)
}
