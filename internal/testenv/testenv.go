// Package testenv gives tests their engines. SQLite is always there. The real
// ones are named by GAOJIAN_TEST_* variables: without one its tests are skipped,
// except in CI, where they fail.
package testenv

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// The variables that name real engines.
const (
	MySQLVar  = "GAOJIAN_TEST_MYSQL"
	MySQL2Var = "GAOJIAN_TEST_MYSQL2"
	SearchVar = "GAOJIAN_TEST_SEARCH"
	S3Var     = "GAOJIAN_TEST_S3" // its keys are in the usual AWS_ variables
)

// VitessVar names a sharded keyspace behind vtgate, whose rows the tests destroy.
const VitessVar = "GAOJIAN_TEST_VITESS"

// Require returns the value of an engine's variable, or ends the test.
func Require(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		lacks(t, variable+" is not set")
	}
	return value
}

// Program returns the path of a program, or ends the test as Require does.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lacks(t, name+" is not installed")
	}
	return path
}

func lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s, and CI must not skip a test", what)
	}
	t.Skipf("%s; see docs/development.md", what)
}

var goMod = sync.OnceValues(exec.CommandContext(context.Background(), "go", "env", "GOMOD").Output)

// Root returns the directory of the module under test.
func Root(t testing.TB) string {
	t.Helper()
	path, err := goMod()
	OK(t, err)
	return filepath.Dir(strings.TrimSpace(string(path)))
}

// EachEngine runs test in parallel on SQLite and on MySQL, with the URL of a database that does not exist yet.
func EachEngine(t *testing.T, test func(*testing.T, sqldb.URL)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, SQLite(t)) })
	t.Run("mysql", func(t *testing.T) { t.Parallel(); test(t, MySQL(t)) })
}

// SQLite returns the URL of a new file in a directory of its own.
func SQLite(t testing.TB) sqldb.URL {
	t.Helper()
	return sqldb.FileURL(filepath.Join(t.TempDir(), "gaojian.db"))
}

// MySQL returns the URL of a new database on the first test server.
func MySQL(t testing.TB) sqldb.URL {
	t.Helper()
	return parse(t, MySQLText(t, MySQLVar))
}

// MySQL2 returns the URL of a new database on the second test server.
func MySQL2(t testing.TB) sqldb.URL {
	t.Helper()
	return parse(t, MySQLText(t, MySQL2Var))
}

// MySQLText returns the URL, with its password, of a new database on the server
// that a variable names. It and its siblings are dropped when the test ends.
func MySQLText(t testing.TB, variable string) string {
	t.Helper()
	server, err := url.Parse(Require(t, variable))
	if err != nil {
		t.Fatalf("%s is not a URL", variable)
	}
	name := "test" + strings.ToLower(rand.Text()[:12])
	at := func(database string) string {
		u := *server
		u.Path = "/" + database
		return u.String()
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		catalog, err := sqldb.Open(ctx, parse(t, at("information_schema")), sqldb.Options{})
		if err != nil {
			t.Errorf("drop test databases: %v", err)
			return
		}
		defer catalog.Close()
		err = catalog.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var database string
			if err := rows.Scan(&database); err != nil {
				return err
			}
			return sqldb.Drop(ctx, parse(t, at(database)))
		}, "SELECT schema_name FROM schemata WHERE schema_name LIKE ?", name+"%"))
		if err != nil {
			t.Errorf("drop test databases: %v", err)
		}
	})
	return at(name)
}

func parse(t testing.TB, text string) sqldb.URL {
	t.Helper()
	u, err := sqldb.ParseURL(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// Logger returns a logger of warnings and errors that writes to the test's output.
func Logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Eventually calls check until it returns nil, and fails the test with its last
// error if that takes half a minute. It is for what no signal announces.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
