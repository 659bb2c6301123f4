package legacy_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
)

func TestForeignKeysHideNoChangeAndARollbackRepeatsNoID(t *testing.T) {
	r := quickRig(t)
	r.fill(2)
	r.exec("CREATE TABLE member (id BIGINT PRIMARY KEY) SELECT DISTINCT mid AS id FROM archive",
		"ALTER TABLE archive ADD CONSTRAINT owner FOREIGN KEY (mid) REFERENCES member (id) ON DELETE CASCADE",
		"ALTER TABLE archive_video ADD FOREIGN KEY (aid) REFERENCES archive (id) ON DELETE CASCADE",
		"CREATE TABLE reply (about INT, FOREIGN KEY (about) REFERENCES archive (id))", "INSERT INTO reply VALUES (2)")
	mapping := sample.Mapping + "  - reply\n"
	r.refused(r.startArgs(mapping), "foreign keys [archive.owner]")
	r.exec("ALTER TABLE archive DROP FOREIGN KEY owner")
	r.start(mapping)
	r.exec("ALTER TABLE archive ADD CONSTRAINT later FOREIGN KEY (mid) REFERENCES member (id) ON DELETE CASCADE")
	r.awaitStop("foreign keys [archive.later]")
	r.exec("ALTER TABLE archive DROP FOREIGN KEY later")
	r.awaitCalm()
	r.CLI("legacy", "cutover")

	r.CLI("jobs", "cancel", "legacy")
	r.await("a stop", func(a *apiv1.Adoption) bool { return a.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_CANCELLED })
	r.do(2, "DELETE", "")
	r.do(2, "POST :purge", "{}")
	r.exec("DROP TRIGGER gaojian_guard_archive_update")
	r.start("")
	_, err := r.db.ExecContext(t.Context(), "UPDATE archive SET note = 'late'")
	contains(t, fmt.Sprint(err), "cut over to Gaojian")
	r.holds("-100", "SELECT state FROM archive WHERE id = 2")

	r.mustEdit(1, `{"parts": [{"filename": "pending"}]}`)
	pending := r.get(1).GetParts()[0].GetCid()
	r.exec("DELETE FROM reply")
	r.CLI("legacy", "rollback")
	r.exec("INSERT INTO archive_video (aid, index_order, filename) VALUES (1, 999, 'next')")
	r.holds("0", "SELECT COUNT(*) FROM archive_video WHERE aid <> 1")
	r.holds("1", "SELECT id > ? FROM archive_video WHERE filename = 'next'", pending)

	long, err := r.db.BeginTx(t.Context(), nil)
	testenv.OK(t, err)
	_, err = long.ExecContext(t.Context(), "SET wait_timeout = 600")
	testenv.OK(t, err)
	_, err = long.ExecContext(t.Context(), "INSERT INTO archive (mid, title, content, tag, state, note) VALUES (7, 'slow', '', '', 0, '')")
	testenv.OK(t, err)
	r.refused([]string{"legacy", "cutover"}, "long transaction")
	r.exec("UPDATE archive SET title = 'still followed' WHERE id = 1")
	testenv.Eventually(t, func() error {
		if title := r.get(1).GetTitle(); title != "still followed" {
			return fmt.Errorf("the title is %q", title)
		}
		return nil
	})
	testenv.OK(t, long.Rollback())
}

func TestATableThatIsSwappedInIsGuardedAndRepaired(t *testing.T) {
	r := quickRig(t)
	r.fill(2)
	r.start(sample.Mapping)
	r.CLI("legacy", "cutover")
	r.exec("CREATE TABLE ghost LIKE archive", "INSERT INTO ghost SELECT * FROM archive", "ALTER TABLE ghost ADD required INT NOT NULL",
		"UPDATE ghost SET title = 'slipped in'", "RENAME TABLE archive TO retired, ghost TO archive")
	r.holds(r.get(1).GetTitle(), "SELECT title FROM archive WHERE id = 1")
	_, err := r.db.ExecContext(t.Context(), "DELETE FROM archive")
	contains(t, fmt.Sprint(err), "cut over to Gaojian")
	r.holds("fits", "SELECT title FROM archive WHERE id = ?", r.submit(7, "fits").GetAid())
	r.CLI("legacy", "rollback")
	r.awaitStop("archive.required")
}

func TestATableThatIsSwappedInDuringTheCutOversSweepIsGuarded(t *testing.T) {
	r := quickRig(t)
	r.fill(50)
	r.start(sample.Mapping)
	r.CLI("jobs", "throttle", "legacy", "1")
	r.ask(apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER)
	r.await("the sweep", func(a *apiv1.Adoption) bool { return a.GetJob().GetPhase() == "comparing" })
	r.exec("CREATE TABLE ghost LIKE archive", "INSERT INTO ghost SELECT * FROM archive", "RENAME TABLE archive TO retired, ghost TO archive")
	r.CLI("jobs", "throttle", "legacy", "0")
	r.awaitPhase(legacy.WritingBack)
	_, err := r.db.ExecContext(t.Context(), "DELETE FROM archive")
	contains(t, fmt.Sprint(err), "cut over to Gaojian")
}

func TestARollbackLosesNoInteractionAndLegacyApprovesOnlyWhatItHolds(t *testing.T) {
	r := quickRig(t, "--merge-window=1h")
	r.exec("CREATE TABLE archive (aid BIGINT PRIMARY KEY, mid BIGINT NOT NULL, title TEXT NOT NULL, state VARCHAR(20) NOT NULL, plays INT NOT NULL)",
		"INSERT INTO archive VALUES (1, 1, 'old', 'open', 10), (2, 1, 'old', 'open', 0)")
	r.start(`{time_zone: "+00:00", archive: {table: archive, columns: {aid: aid, mid: mid, title: title, state: state, counts.view: plays},
  codes: {state: {open: [open], in_review: [review]}}}}`)
	r.exec("UPDATE archive SET title = 'waived', state = 'odd' WHERE aid = 2")
	r.await("a problem", func(a *apiv1.Adoption) bool { return a.GetProblems() == 1 })
	r.CLI("legacy", "waive", "2")
	r.CLI("legacy", "cutover")
	aid := r.submit(7, "seen").GetAid()
	for chunk := range 2 {
		reply := r.REST(r.Token(auth.Principal{Role: auth.Service}), "POST /v1/interactions",
			fmt.Sprintf(`{"batch_id": "%d", "interactions": [{"aid": 1, "kind": "KIND_VIEW", "delta": 3}, {"aid": 2, "kind": "KIND_VIEW", "delta": 1}]}`, chunk))
		testenv.Equal(t, "the status", reply.Status, 200)
	}
	r.CLI("legacy", "rollback")
	r.holds("waived odd", "SELECT CONCAT(title, ' ', state) FROM archive WHERE aid = 2")
	r.exec("UPDATE archive SET state = 'open'")
	r.CLI("legacy", "cutover")
	testenv.Equal(t, "the views", r.get(1).GetCounts().GetView(), 16)

	shows := func(want string) {
		testenv.Eventually(t, func() error {
			a, err := r.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id(aid)})
			if got := fmt.Sprint(a.GetTitle(), a.GetTags(), len(a.GetParts())); got != want {
				return errors.Join(fmt.Errorf("viewers see %s, want %s", got, want), err)
			}
			return nil
		})
	}
	shows("seen[] 0")
	r.approve(aid)
	shows("seen[here] 2")
	r.Verify()
}

func TestWriteBackGoesOnAfterTheControlDatabaseIsRestored(t *testing.T) {
	t.Parallel()
	store, file := testenv.SQLite(t), filepath.Join(t.TempDir(), "backup")
	r := newRig(t, store, testenv.MySQLText(t, testenv.MySQL2Var))
	r.fill(2)
	r.start(sample.Mapping)
	r.CLI("legacy", "cutover")
	r.CLI("backup", file)
	r.CLI("jobs", "cancel", "legacy")
	r.await("a stop", func(a *apiv1.Adoption) bool { return a.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_CANCELLED })
	unsent := r.submit(7, "unsent").GetAid()
	r.Kill()
	testenv.OK(t, sqldb.Drop(t.Context(), store))

	r.CLI("restore", file, "--control", "--store", store.String(), "--place", "0="+store.Sibling("shard_0").String())
	r.Restart()
	r.start(sample.Mapping)
	r.holds("unsent", "SELECT title FROM archive WHERE id = ?", unsent)
	next := r.submit(7, "next").GetAid()
	testenv.Equal(t, "a narrow aid, and a new one", next > unsent && next <= idgen.MaxSigned32, true)
}
