package legacy_test

import (
	"database/sql"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
	"github.com/gaojian/gaojian/server/servertest"
)

// mysqld is a server of the test's own, which it may kill and reconfigure.
type mysqld struct {
	t       *testing.T
	args    []string
	address string
	process *exec.Cmd
}

func startMySQL(t *testing.T) *mysqld {
	t.Helper()
	testenv.Require(t, testenv.MySQL2Var)
	testenv.Program(t, "mysqld")
	me, err := user.Current()
	testenv.OK(t, err)
	dir, address := t.TempDir(), testenv.SpareAddress(t)
	m := &mysqld{t: t, address: address.String(), args: []string{
		"--no-defaults", "--user=" + me.Username, "--datadir=" + filepath.Join(dir, "data"), "--socket=mysql.sock", "--mysqlx=0", "--performance-schema=0",
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", address.Port), "--tmpdir=" + dir, "--innodb-redo-log-capacity=32M",
	}}
	if out, err := exec.CommandContext(t.Context(), "mysqld", append(m.args, "--initialize-insecure")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Cleanup(m.kill)
	m.restart()
	return m
}

func (m *mysqld) kill() {
	if m.process != nil {
		_, _ = m.process.Process.Kill(), m.process.Wait()
	}
}

// restart is a crash and its recovery.
func (m *mysqld) restart() {
	m.t.Helper()
	m.kill()
	m.process = exec.CommandContext(m.t.Context(), "mysqld", m.args...)
	testenv.OK(m.t, m.process.Start())
	u, err := sqldb.ParseURL("mysql://root@" + m.address + "/mysql")
	testenv.OK(m.t, err)
	db, err := legacy.Connect(u)
	testenv.OK(m.t, err)
	defer db.Close()
	testenv.Eventually(m.t, func() error { return db.PingContext(m.t.Context()) })
}

// stall holds the locks of a statement until the returned function is called.
func stall(t *testing.T, db *sql.DB, statement string) (release func()) {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	testenv.OK(t, err)
	_, err = tx.ExecContext(t.Context(), statement)
	testenv.OK(t, err)
	return func() { _ = tx.Rollback() }
}

func (r *rig) ask(action apiv1.AdoptionAction) {
	r.t.Helper()
	_, err := r.service().SteerAdoption(r.As(auth.Admin), &apiv1.SteerAdoptionRequest{Action: action})
	testenv.OK(r.t, err)
}

func TestTheJobIsKilledInEveryPhaseAndTheSourceCrashes(t *testing.T) {
	t.Parallel()
	source, store := startMySQL(t), testenv.MySQL(t)
	r := newRig(t, store, "mysql://root@"+source.address+"/old")
	control, err := legacy.Connect(store)
	testenv.OK(t, err)
	testenv.Close(t, control)
	r.fill(2000)

	r.exec("CREATE USER adopter IDENTIFIED BY 'sesame' REQUIRE SSL", "GRANT SELECT ON old.* TO adopter", "SET GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_format = MIXED")
	r.url = "mysql://adopter:sesame@" + source.address + "/old" // With no option, the binlog's connection too must pass REQUIRE SSL.
	r.refused(r.startArgs(sample.Mapping), "binlog_format = ROW", "binlog_row_image = FULL", "REPLICATION CLIENT", "REPLICATION SLAVE")
	r.exec("GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO adopter", "SET GLOBAL binlog_row_image = FULL, GLOBAL binlog_format = ROW")
	r.start(sample.Mapping, "--rate=200", "--detach")
	r.await("some progress", func(a *apiv1.Adoption) bool { return a.GetJob().GetDone() > 200 })
	stop := r.traffic()

	// crash kills the job in a phase, with the source if asked, once any stall has been released.
	crash := func(phase legacy.Phase, withSource bool, release func()) {
		t.Helper()
		r.awaitPhase(phase)
		r.Kill()
		if release != nil {
			release()
		}
		if withSource {
			source.restart()
		}
		r.Restart()
	}
	crash(legacy.Backfilling, false, nil)
	source.restart()
	r.CLI("jobs", "throttle", legacy.JobName, "0")
	crash(legacy.Following, false, nil)
	r.refused([]string{"legacy", "cutover"}, "needs the privileges")
	r.exec("GRANT ALL ON old.* TO adopter", "SET PERSIST log_bin_trust_function_creators = ON")
	const idPlan = "SELECT one FROM id_plan FOR UPDATE"
	r.await("the sweep's end", func(a *apiv1.Adoption) bool { return a.GetJob().GetPhase() == string(legacy.Following) })

	release := stall(t, control, idPlan)
	r.ask(apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER)
	crash(legacy.Opening, false, release)
	crash(legacy.WritingBack, true, nil)
	r.CLI("legacy", "verify")
	testenv.Equal(t, "the sides that took writes", stop(), "LG")
	r.agree()

	stop, release = r.traffic(), stall(t, control, "SELECT one FROM "+store.Sibling("shard_0").Name()+".mastery FOR UPDATE")
	r.ask(apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK)
	crash(legacy.RollingBack, false, release)
	r.awaitPhase(legacy.Following)
	r.CLI("legacy", "verify")
	testenv.Equal(t, "the sides that took writes", stop(), "GL")
	r.agree()

	// A purged binlog stops the job, and starting again mends what it missed.
	r.Kill()
	r.exec("UPDATE archive SET title = 'purged' LIMIT 1", "FLUSH BINARY LOGS")
	testenv.Eventually(t, func() error { // The server keeps the file until it notices that its reader has gone.
		var file string
		r.exec("PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
		rows, err := r.db.QueryContext(t.Context(), "SHOW BINARY LOGS")
		testenv.OK(t, err)
		defer rows.Close()
		if first := rows.Next(); first && rows.Next() {
			_ = rows.Scan(&file, new(int), new(string))
			return fmt.Errorf("the file before %s is left", file)
		}
		return rows.Err()
	})
	r.Restart()
	r.await("a stop", func(a *apiv1.Adoption) bool {
		return strings.Contains(a.GetJob().GetProblem(), "binlog has been purged")
	})
	r.start("")

	stop, release = r.traffic(), stall(t, r.db, "INSERT INTO archive_video (aid, index_order, filename) VALUES (0, 1, 'slow')")
	r.refused([]string{"legacy", "cutover"}, "long transaction")
	r.ask(apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER)
	crash(legacy.CuttingOver, true, release)
	r.awaitPhase(legacy.WritingBack)
	r.CLI("legacy", "verify")
	testenv.Equal(t, "the sides that took writes", stop(), "LG")
	r.agree()
	r.Verify()

	var record string
	testenv.OK(t, control.QueryRowContext(t.Context(), "SELECT record FROM jobs WHERE name = ?", legacy.JobName).Scan(&record))
	testenv.Equal(t, "the password shows", strings.Contains(record+r.Output()+r.CLI("legacy", "status"), "sesame"), false)
}

func TestAnInstanceSleepsThroughTheCutOverAndTheRollback(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	sleeper := newRig(t, store, testenv.MySQLText(t, testenv.MySQL2Var))
	sleeper.fill(6)
	sleeper.start(sample.Mapping)
	other := &rig{Process: servertest.Spawn(t, store), t: t, url: sleeper.url, db: sleeper.db}

	other.exec("UPDATE archive SET title = 'old' WHERE id = 1")
	sleeper.Pause()
	other.CLI("legacy", "cutover")
	other.mustEdit(1, `{"title": "new"}`)
	other.approve(1)
	sleeper.Resume()
	testenv.Equal(t, "the sleeper's aid is narrow", sleeper.submit(7, "awake").GetAid() < 1000, true)

	sleeper.Pause()
	other.CLI("legacy", "rollback")
	sleeper.Resume()
	_, err := sleeper.trySubmit(7, "too late")
	contains(t, fmt.Sprint(err), "legacy database is the master")
	other.holds("new", "SELECT title FROM archive WHERE id = 1")
	other.agree()

	other.refused([]string{"legacy", "abandon"}, "jobs cancel")
	other.CLI("jobs", "cancel", legacy.JobName)
	other.await("a stop", func(a *apiv1.Adoption) bool { return a.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_CANCELLED })
	other.CLI("legacy", "abandon")
	sleeper.submit(7, "ours alone")
}

func TestTheBackfillWaitsForACommitThatOnlyTheBinlogHas(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqldb.URL{}, "mysql://root@"+startMySQL(t).address+"/old")
	r.fill(3)
	r.exec("ALTER TABLE archive ADD extra INT", "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'",
		"SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON")
	committed := make(chan error, 1)
	go func() {
		_, err := r.db.ExecContext(t.Context(), "UPDATE archive SET state = -4 WHERE id = 2")
		committed <- err
	}()
	r.holds("1", "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync ACK%'")
	r.start(sample.Mapping+"  - archive.extra\n", "--detach")
	r.await("a wait", func(a *apiv1.Adoption) bool {
		return a.GetJob().GetProblem() != "" || a.GetPhase() != string(legacy.Backfilling)
	})
	r.exec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	testenv.OK(t, <-committed)
	r.awaitPhase(legacy.Following)
	testenv.Equal(t, "the state", r.get(2).GetState(), apiv1.State_STATE_LOCKED)
}
