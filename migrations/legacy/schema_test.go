package legacy_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
)

// exits checks the exit status of every command that tells of a stopped job, and that each says some words.
func (r *rig) exits(status int, words ...string) {
	r.t.Helper()
	for _, command := range []string{"status", "legacy status", "jobs", "verify"} {
		outcome := r.TryCLI(strings.Fields(command)...)
		testenv.Equal(r.t, command+" printed "+outcome.Stdout+outcome.Stderr+"and its exit status", outcome.Status, status)
		contains(r.t, outcome.Stdout, words...)
	}
}

func (r *rig) awaitStop(cause string) {
	r.t.Helper()
	r.await("a stop by "+cause, func(a *apiv1.Adoption) bool { return strings.Contains(a.GetStopped(), cause) })
}

// awaitCalm waits until the job follows, with no sweep and no problem.
func (r *rig) awaitCalm() {
	r.t.Helper()
	r.await("calm", func(a *apiv1.Adoption) bool {
		return a.GetStopped() == "" && a.GetJob().GetPhase() == string(legacy.Following)
	})
}

// takeDown locks an archive of the sample database, and waits for that to arrive.
func (r *rig) takeDown(aid int64) {
	r.t.Helper()
	r.exec("UPDATE archive SET state = -4 WHERE id = " + id(aid))
	r.awaitState(aid, apiv1.State_STATE_LOCKED)
}

func TestNothingIsCopiedUntilEveryColumnAndTableIsMappedOrIgnored(t *testing.T) {
	r := quickRig(t)
	r.exec("CREATE TABLE archive (aid INT PRIMARY KEY, mid INT NOT NULL, title TEXT NOT NULL, state VARCHAR(20), is_shielded BOOL NOT NULL, parts JSON, duration INT)",
		"CREATE TABLE block (about INT, FOREIGN KEY (about) REFERENCES archive (aid))", "CREATE TABLE delay (aid INT)", "CREATE TABLE tag (id INT)",
		"INSERT INTO archive (aid, mid, title, state, is_shielded) VALUES (1, 7, 'shielded', 'open', 1), (2, 7, 'no state', NULL, 0), (3, 7, 'open', 'OPEN', 0)")
	const names = ": archive.is_shielded, block, delay. "
	r.refused(r.startArgs(""), names, "ignore:")
	draft := r.CLI("legacy", "draft", "--from", r.url)
	r.refused(r.startArgs(draft), names)
	r.refused([]string{"legacy", "status"}, "no legacy database is being adopted")

	mapping := strings.NewReplacer(`# - "block"`, "- block", `# - "delay"`, "- delay",
		"  columns:\n", "  columns:\n    visibility: is_shielded\n", "  codes:\n", "  codes:\n    visibility: {public: [0], private: [1]}\n").Replace(draft)
	r.start(mapping)
	testenv.Equal(t, "the shielded archive", r.get(1).GetVisibility(), apiv1.Visibility_VISIBILITY_PRIVATE)
	testenv.Equal(t, "the open archive", r.get(3).GetState(), apiv1.State_STATE_OPEN)
	r.exec("UPDATE archive SET state = 'approved' WHERE aid = 3")
	r.awaitState(3, apiv1.State_STATE_LOCKED)
	r.await("two problems", func(a *apiv1.Adoption) bool { return a.GetProblems() == 2 })
	contains(t, r.CLI("legacy", "problems"), `2: archive.state "" is not among`, `3: archive.state "approved" is not among`)
}

func TestAUserWhoCannotSeeEveryTableIsRefused(t *testing.T) {
	r := quickRig(t)
	r.fill(1)
	u, err := url.Parse(r.url)
	testenv.OK(t, err)
	user := "u" + rand.Text()
	r.exec("CREATE USER "+user, "GRANT SELECT ON archive TO "+user, "GRANT SELECT ON archive_video TO "+user)
	defer r.exec("DROP USER " + user)
	u.User = url.User(user)
	r.url = u.String()
	r.refused(r.startArgs(sample.Mapping), "SELECT on the whole database")
}

func TestHarmlessDDLGoesThrough(t *testing.T) {
	r := quickRig(t)
	r.fill(6)
	r.start(sample.Mapping + "  - archive.planned\n")
	for i, statements := range [][]string{
		{"CREATE INDEX by_state ON archive (state)", "ALTER TABLE archive_video ADD INDEX (filename), COMMENT 'parts'", "CREATE TABLE unrelated (id INT)"},
		{"ALTER TABLE archive ADD planned INT FIRST", "ALTER TABLE archive MODIFY title VARCHAR(300) NOT NULL"},
		{
			"CREATE TABLE _archive_video_gho LIKE archive_video", "INSERT INTO _archive_video_gho SELECT * FROM archive_video",
			"RENAME TABLE archive_video TO _archive_video_del, _archive_video_gho TO archive_video",
		},
	} {
		r.exec(statements...)
		r.takeDown(int64(i + 1))
	}

	// The rows between two changes are read when the schema is no longer theirs.
	r.Kill()
	r.exec("UPDATE archive SET state = -4 WHERE id = 4", "ALTER TABLE archive DROP planned")
	r.Restart()
	r.awaitState(4, apiv1.State_STATE_LOCKED)

	r.db.SetMaxOpenConns(1)
	r.exec("SET binlog_format = STATEMENT")
	r.takeDown(5)
	r.awaitCalm()
	r.exits(0)
	r.agree()
}

func TestAChangeThatMattersHoldsBackAllButTakedowns(t *testing.T) {
	r := quickRig(t)
	r.fill(6)
	r.exec("UPDATE archive SET state = -1 WHERE id = 6")
	r.start(sample.Mapping)
	r.exec("ALTER TABLE archive ADD is_shielded BOOL NOT NULL DEFAULT 0", "UPDATE archive SET state = 0, is_shielded = 1 WHERE id = 6")
	r.takeDown(1)
	r.awaitStop("archive.is_shielded")
	testenv.Equal(t, "the archive that legacy opened", r.get(6).GetState(), apiv1.State_STATE_IN_REVIEW)
	r.exits(1, "archive.is_shielded")
	contains(t, r.metrics(), `gaojian_stopped{what="jobs"} 1`)
	r.refused([]string{"legacy", "cutover"}, "archive.is_shielded")
	r.refused(r.startArgs(""), "archive.is_shielded")

	r.start(strings.Replace(sample.Mapping, "only_self", "is_shielded", 1) + "  - archive.only_self\n")
	a := r.get(6)
	testenv.Equal(t, "that archive under the new mapping", fmt.Sprint(a.GetState(), a.GetVisibility()), "STATE_OPEN VISIBILITY_PRIVATE")
	r.exits(0)

	// What was held back arrives once the change is undone.
	for i, tt := range []struct{ change, cause, undo string }{
		{"CREATE TABLE archive_block (aid INT)", "archive_block", "DROP TABLE archive_block"},
		{"ALTER TABLE archive RENAME COLUMN title TO name", `no column "title"`, "ALTER TABLE archive RENAME COLUMN name TO title"},
	} {
		closed := int64(i + 1)
		r.exec(tt.change, "UPDATE archive SET state = 0 WHERE id = "+id(closed))
		r.takeDown(closed + 1)
		r.awaitStop(tt.cause)
		testenv.Equal(t, "the state after "+tt.change, r.get(closed).GetState(), apiv1.State_STATE_LOCKED)
		r.exec(tt.undo)
		r.awaitState(closed, apiv1.State_STATE_OPEN)
	}

	r.exec("ALTER TABLE archive RENAME COLUMN state TO stage")
	r.awaitStop("not even takedowns")
	r.exits(1, `no column "state"`)
	r.CLI("jobs", "cancel", legacy.JobName)
	r.exits(1, "legacy abandon")
	r.CLI("legacy", "abandon")
	r.exits(0)
}

// changeState rewrites what the job has saved. The job must not be saving meanwhile.
func changeState(t *testing.T, store sqldb.URL, change func(*legacy.State)) {
	t.Helper()
	ctl, err := control.Open(t.Context(), control.Config{URL: store})
	testenv.OK(t, err)
	defer ctl.Close()
	j, err := job.NewBoard(ctl, nil, nil).Get(t.Context(), legacy.JobName)
	testenv.OK(t, err)
	state, err := job.StateOf[legacy.State](j)
	testenv.OK(t, err)
	change(&state)
	j.State, err = json.Marshal(state)
	testenv.OK(t, err)
	record, err := json.Marshal(j)
	testenv.OK(t, err)
	testenv.OK(t, ctl.DB().Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("UPDATE jobs SET record = ? WHERE name = ?", record, legacy.JobName)
		return nil
	}))
}

func TestAnAdoptionWithNoIgnoreListGoesOnAndALongLagShows(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	r := newRig(t, store, testenv.MySQLText(t, testenv.MySQL2Var))
	r.fill(2)
	r.start(sample.Mapping)
	r.Kill()
	changeState(t, store, func(state *legacy.State) {
		state.Mapping, _, _ = strings.Cut(state.Mapping, "ignore:")
		state.NamesChecked, state.AsOf = false, state.AsOf.Add(-time.Hour)
	})
	r.Restart("--roles=api")
	r.refused([]string{"legacy", "status"})

	r.Restart()
	r.takeDown(1)
	r.exec("UPDATE archive SET state = 0 WHERE id = 1")
	r.awaitState(1, apiv1.State_STATE_OPEN)
	r.awaitCalm()
	contains(t, r.CLI("legacy", "status"), "archive.note, archive.mtime")
	r.CLI("jobs", "cancel", legacy.JobName)
	r.awaitStop("legacy start")
	r.start("")
	r.exec("ALTER TABLE archive ADD is_shielded BOOL")
	r.awaitStop("ignored: archive.is_shielded. ")
}
