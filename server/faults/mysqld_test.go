package faults_test

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// mysqld is a MySQL server of one test's own.
type mysqld struct {
	t       *testing.T
	address *net.TCPAddr
	db      *sql.DB
	kill    func()
}

// startPair returns a primary and its asynchronous, read-only replica.
func startPair(t *testing.T) (primary, replica *mysqld) {
	t.Helper()
	testenv.Require(t, testenv.MySQLVar)
	binary := testenv.Program(t, "mysqld")
	flags := []string{"--no-defaults", "--performance-schema=0", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	first, second := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data")
	if out, err := exec.CommandContext(t.Context(), binary, append(flags, "--initialize-insecure", "--datadir="+first, "--tmpdir="+t.TempDir())...).CombinedOutput(); err != nil {
		t.Fatalf("mysqld --initialize: %v\n%s", err, out)
	}
	// Without this file, each makes up a server_uuid of its own.
	testenv.OK(t, os.Remove(filepath.Join(first, "auto.cnf")))
	testenv.OK(t, os.CopyFS(second, os.DirFS(first)))

	primary, replica = startMySQL(t, binary, flags, first), startMySQL(t, binary, flags, second)
	for _, m := range []*mysqld{primary, replica} {
		testenv.Eventually(t, func() error { return m.db.PingContext(t.Context()) })
	}
	replica.exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1", primary.address.Port),
		"START REPLICA", "SET GLOBAL super_read_only = ON")
	return primary, replica
}

func startMySQL(t *testing.T, binary string, flags []string, dir string) *mysqld {
	t.Helper()
	m := &mysqld{t: t, address: testenv.SpareAddress(t)}
	cmd := exec.CommandContext(t.Context(), binary, append(flags, "--datadir="+dir, "--tmpdir="+t.TempDir(), "--socket=", "--mysqlx=0", "--bind-address=127.0.0.1",
		fmt.Sprint("--port=", m.address.Port), fmt.Sprint("--server-id=", m.address.Port), "--gtid-mode=ON", "--enforce-gtid-consistency=ON")...)
	servertest.DieWithTest(cmd)
	testenv.OK(t, cmd.Start())
	m.kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // Wait reports the kill.
	t.Cleanup(m.kill)

	config := must(database(m.url("mysql")).MySQLConfig())
	m.db = sql.OpenDB(must(mysql.NewConnector(config)))
	t.Cleanup(func() { _ = m.db.Close() }) // A server that was killed cannot be said goodbye to.
	return m
}

func (m *mysqld) url(name string) string { return fmt.Sprintf("mysql://root@%s/%s", m.address, name) }

func (m *mysqld) exec(statements ...string) {
	m.t.Helper()
	for _, statement := range statements {
		_, err := m.db.ExecContext(m.t.Context(), statement)
		testenv.OK(m.t, err)
	}
}

// stopAfter lets a replica have all that its primary has now, and nothing later.
func (m *mysqld) stopAfter(primary *mysqld) {
	m.t.Helper()
	var (
		executed string
		timedOut bool
	)
	testenv.OK(m.t, primary.db.QueryRowContext(m.t.Context(), "SELECT @@gtid_executed").Scan(&executed))
	testenv.OK(m.t, m.db.QueryRowContext(m.t.Context(), "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 25)", executed).Scan(&timedOut))
	testenv.Equal(m.t, "the replica fell behind", timedOut, false)
	m.exec("STOP REPLICA")
}

func (m *mysqld) promote() { m.exec("RESET REPLICA ALL", "SET GLOBAL read_only = OFF") }
