package legacy_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
	"github.com/gaojian/gaojian/migrations/salvage"
	"github.com/gaojian/gaojian/server/servertest"
)

// innerRig is a rig whose server runs in the test's process, with an adopter that runs no job.
func innerRig(t *testing.T) (*rig, *dbproxy.Store, *legacy.Adopter) {
	t.Helper()
	t.Parallel()
	r := sourceRig(t, testenv.MySQLText(t, testenv.MySQL2Var))
	s := servertest.Start(t, sqldb.URL{})
	r.Process = &servertest.Process{Client: s.Client}
	adopter, err := legacy.Open(t.Context(), s.Store, s.Commands, job.NewBoard(s.Store.Control(), nil, s.Log), s.Log)
	testenv.OK(t, err)
	return r, s.Store, adopter
}

func TestTheWitnessTellsWhatLegacyHides(t *testing.T) {
	r, store, adopter := innerRig(t)
	closed := func() string {
		found := map[idgen.AID]string{}
		for _, shard := range store.Shards() {
			err := adopter.Witness().Sightings(t.Context(), shard, 1, func(page []salvage.Sighting) error {
				for _, s := range page {
					found[s.AID] = fmt.Sprint(s.State, " private=", s.Private)
				}
				return nil
			})
			if err != nil {
				return "error: " + err.Error()
			}
		}
		return fmt.Sprint(found)
	}
	r.fill(6)
	testenv.Equal(t, "before the adoption", closed(), "map[]")
	r.start(sample.Mapping)
	testenv.Equal(t, "with all open", closed(), "map[]")

	r.CLI("jobs", "cancel", legacy.JobName)
	r.awaitStop("legacy start")
	r.exec("UPDATE archive SET state = -2 WHERE id = 2", "UPDATE archive SET only_self = 1 WHERE id = 3", "DELETE FROM archive WHERE id = 4",
		"UPDATE archive SET state = -77 WHERE id = 5", "ALTER TABLE archive DROP title")
	testenv.Equal(t, "with the job stopped", closed(), "map[2:STATE_REJECTED private=false 3:STATE_OPEN private=true "+
		"4:STATE_DELETED private=false 5:STATE_LOCKED private=false]")
	r.exec("DROP TABLE archive")
	contains(t, closed(), "error: ", `no table "archive"`)

	testenv.OK(t, store.Control().DB().Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("DELETE FROM jobs") // as a restore leaves it
		return nil
	}))
	contains(t, closed(), "error: the store was restored")
	r.refused([]string{"status"}, "the store was restored")
	r.CLI("legacy", "abandon")
	testenv.Equal(t, "after the adoption", closed(), "map[]")
}

func TestWriteBackWaitsUntilLegacysTakedownsAreSalvaged(t *testing.T) {
	r, store, _ := innerRig(t)
	r.fill(2)
	r.start(sample.Mapping)
	r.CLI("legacy", "cutover")
	store.SetSalvage(func(_ context.Context, _ *dbproxy.Shard, _ eventlog.Era, needed dbproxy.Witness) error {
		if needed == legacy.WitnessName {
			return fault.New(fault.Unavailable, "TEST", "the salvage is under way")
		}
		return nil
	})
	// Legacy has a takedown that the shard has lost.
	tx, err := r.db.BeginTx(t.Context(), nil)
	testenv.OK(t, err)
	testenv.OK(t, mapping.Exec(t.Context(), tx, "SET @gaojian_writes_back = TRUE"))
	testenv.OK(t, mapping.Exec(t.Context(), tx, "UPDATE archive SET state = -4 WHERE id = 1"))
	testenv.OK(t, tx.Commit())
	testenv.OK(t, store.ShardOf(archive.Kind.Stream(1)).ReportLoss(t.Context(), 0))
	r.awaitStop("lost history")

	r.start("", "--detach")
	r.awaitStop("the salvage is under way")
	r.holds("-4", "SELECT state FROM archive WHERE id = 1")
}

// Only the legacy tables remember: the read models and the broker are lost with the shard.
func TestWhatWasWrittenBackStaysClosedAfterARestore(t *testing.T) {
	t.Parallel()
	store, file := testenv.SQLite(t), filepath.Join(t.TempDir(), "backup")
	r := newRig(t, store, testenv.MySQLText(t, testenv.MySQL2Var), "--shards=1")
	r.fill(4)
	r.start(sample.Mapping)
	r.CLI("legacy", "cutover")
	r.CLI("backup", file)
	r.do(1, "POST :lock", `{}`)
	r.mustEdit(2, `{"visibility": "VISIBILITY_PRIVATE"}`)
	r.CLI("archive", "delete", "3")
	r.agree()
	r.Stop()
	testenv.OK(t, errors.Join(sqldb.Drop(t.Context(), store.Sibling("shard_0")), sqldb.Drop(t.Context(), store.Sibling("public")),
		sqldb.Drop(t.Context(), sqldb.FileURL(filepath.Join(r.DataDir, "list.db"))), os.RemoveAll(filepath.Join(r.DataDir, "broker"))))
	r.CLI("restore", file, "--shard=0", "--store", store.String())
	r.Restart()

	r.awaitState(1, apiv1.State_STATE_LOCKED)
	r.awaitState(3, apiv1.State_STATE_DELETED)
	r.awaitStop("lost history")
	r.start("")
	r.agree()
	testenv.Equal(t, "the private archive", r.get(2).GetVisibility(), apiv1.Visibility_VISIBILITY_PRIVATE)
	testenv.Equal(t, "the open archive", r.get(4).GetState(), apiv1.State_STATE_OPEN)
	r.holds("-4", "SELECT state FROM archive WHERE id = 1")
	r.holds("1", "SELECT only_self FROM archive WHERE id = 2")
	contains(t, r.CLI("losses"), "legacy", "made private")
}

func TestARestoredShardTakesLegacysTakedownsAgain(t *testing.T) {
	t.Parallel()
	store, file := testenv.SQLite(t), filepath.Join(t.TempDir(), "backup")
	r := newRig(t, store, testenv.MySQLText(t, testenv.MySQL2Var))
	r.fill(6)
	r.start(sample.Mapping)
	r.CLI("backup", file)
	for aid := range int64(6) {
		r.takeDown(aid + 1)
	}
	r.CLI("legacy", "verify")
	r.Stop()
	testenv.OK(t, sqldb.Drop(t.Context(), store.Sibling("shard_0")))
	r.CLI("restore", file, "--shard=0", "--store", store.String())
	r.Restart()
	for aid := range int64(6) {
		r.awaitState(aid+1, apiv1.State_STATE_LOCKED)
	}
}

func TestWhatIsNotMappedKeepsItsValueHere(t *testing.T) {
	r := quickRig(t)
	file := filepath.Join(t.TempDir(), "rows.jsonl")
	testenv.OK(t, os.WriteFile(file, []byte(strings.Join([]string{
		`{"aid": 1, "mid": 7, "title": "t", "state": "open", "visibility": "private"}`,
		`{"aid": 2, "mid": 7, "title": "t", "state": "locked", "visibility": "public"}`,
		`{"aid": 3, "mid": 7, "title": "t", "state": "open", "visibility": "public", "description": "kept",` +
			` "parts": [{"filename": "a", "duration_seconds": 10}, {"filename": "b", "duration_seconds": 20}]}`,
	}, "\n")), 0o600))
	r.CLI("import", file)
	r.exec("CREATE TABLE archive (aid INT PRIMARY KEY, mid INT NOT NULL, title TEXT NOT NULL, duration_seconds INT)",
		"INSERT INTO archive VALUES (1, 7, 'new', 0), (2, 7, 'new', 0), (3, 7, 'new', 31)")
	r.start("")
	for aid, want := range map[int64]string{
		1: "new STATE_OPEN VISIBILITY_PRIVATE ", 2: "t STATE_LOCKED VISIBILITY_PUBLIC ", 3: "new STATE_OPEN VISIBILITY_PUBLIC kept a:10 b:21",
	} {
		a := r.get(aid)
		got := fmt.Sprint(a.GetTitle(), " ", a.GetState(), a.GetVisibility(), " ", a.GetDescription())
		for _, part := range a.GetParts() {
			got += fmt.Sprintf(" %s:%d", part.GetFilename(), part.GetDurationSeconds())
		}
		testenv.Equal(t, "archive "+id(aid), got, want)
	}
	contains(t, r.CLI("legacy", "problems"), "1: the archive is private here", "2: the archive is hidden here")

	r.CLI("legacy", "waive", "--all")
	r.CLI("legacy", "cutover")
	testenv.Equal(t, "after the cut-over", fmt.Sprint(r.get(1).GetVisibility(), r.get(2).GetState()), "VISIBILITY_PRIVATE STATE_LOCKED")
}
