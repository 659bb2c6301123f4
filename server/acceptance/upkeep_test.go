package acceptance_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// TestADBAsDay runs the whole product on a store, looks into it, backs it up and restores it.
func TestADBAsDay(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); dbaDay(t, testenv.SQLite(t)) })
	t.Run("vitess", func(t *testing.T) {
		t.Parallel()
		dbaDay(t, testenv.MySQL(t), "--shard-server="+servertest.StoreFlag(ddltest.Vitess(t)))
	})
}

func dbaDay(t *testing.T, store sqldb.URL, flags ...string) {
	const archives = 40
	has := func(text, want string) {
		t.Helper()
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
	dir := t.TempDir()
	rows, full, later, damaged := filepath.Join(dir, "rows.csv"), filepath.Join(dir, "full"), filepath.Join(dir, "later"), filepath.Join(dir, "damaged")
	csv := "aid,mid,title,counts.view\n1,7,a secret,1\n"
	for aid := 2; aid <= archives; aid++ {
		csv += fmt.Sprintf("%d,7,稿件 %[1]d,%[1]d\n", aid)
	}
	testenv.OK(t, os.WriteFile(rows, []byte(csv), 0o600))

	p := servertest.Spawn(t, store, flags...)
	p.CLI("import", rows)
	p.CLI("backup", full)
	has(p.TryCLI("backup", full).Stderr, "exists")
	const secrets = "select body from texts where instr(body, 'secret') > 0"
	has(p.CLI("shard", "sql", secrets), "a secret")
	_, err := p.Archives.DeleteArchive(p.Creator(7), &apiv1.DeleteArchiveRequest{Id: "1"})
	testenv.OK(t, err)
	_, err = p.Archives.PurgeArchive(p.Creator(7), &apiv1.PurgeArchiveRequest{Id: "1"})
	testenv.OK(t, err)
	p.CLI("backup", later, "--since", full)
	p.Verify()

	var at struct{ Shard int }
	testenv.OK(t, json.Unmarshal([]byte(p.CLI("shard", "locate", "1", "--json")), &at))
	has(p.CLI("shard", "log", fmt.Sprint(at.Shard)), `"purged":{`)
	has(p.CLI(append([]string{"schema", "status", "--store", servertest.StoreFlag(store)}, flags...)...), "public")
	p.Stop()

	content, err := os.ReadFile(later)
	testenv.OK(t, err)
	content[len(content)/2] ^= 1
	testenv.OK(t, os.WriteFile(damaged, content, 0o600))
	offline := filepath.Join(dir, "offline")
	has(servertest.Exec(t, "--data", offline, "restore", full, damaged).Stderr, "damaged")
	_, err = os.Stat(offline)
	testenv.Is(t, err, os.ErrNotExist)
	testenv.Equal(t, "a restore with no server", servertest.Exec(t, "--data", offline, "restore", full, later).Stderr, "")

	running := servertest.Spawn(t, testenv.SQLite(t))
	running.CLI("restore", full, later)
	for _, restored := range []*servertest.Process{running, servertest.Spawn(t, sqldb.FileURL(filepath.Join(offline, "gaojian.db")))} {
		restored.Verify()
		testenv.Equal(t, "the purged text is back", strings.Contains(restored.CLI("shard", "sql", secrets), "secret"), false)
		testenv.Eventually(t, func() error {
			_, err := restored.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: fmt.Sprint(archives)})
			return err
		})
		_, err = restored.Archives.DeleteArchive(restored.Creator(7), &apiv1.DeleteArchiveRequest{Id: "2"})
		testenv.OK(t, err)
		restored.Verify()
		has(restored.TryCLI("restore", full).Stderr, "not empty")
	}
}
