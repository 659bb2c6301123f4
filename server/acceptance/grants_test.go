package acceptance_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// TestTheRunbooksGrantsSuffice runs the SQL that docs/runbook.md prints, for an account and databases of its own.
func TestTheRunbooksGrantsSuffice(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	dba, err := url.Parse(testenv.MySQLText(t, testenv.MySQLVar))
	testenv.OK(t, err)
	parse := func(u url.URL) sqldb.URL {
		parsed, err := sqldb.ParseURL(u.String())
		testenv.OK(t, err)
		return parsed
	}
	name, password, login := strings.TrimPrefix(dba.Path, "/"), rand.Text(), *dba
	login.User = url.UserPassword(name, password)
	store, target := parse(login), login
	target.Path += "_moved"

	servertest.Start(t, parse(*dba), twoShards).Stop()
	config, err := parse(*dba).MySQLConfig()
	testenv.OK(t, err)
	config.MultiStatements = true
	connector, err := mysql.NewConnector(config)
	testenv.OK(t, err)
	admin := sql.OpenDB(connector)
	testenv.Close(t, admin)
	runbook, err := os.ReadFile("../../docs/runbook.md")
	testenv.OK(t, err)
	blocks := regexp.MustCompile("(?s)```sql[^\n]*\n(.*?)```").FindAllStringSubmatch(string(runbook), -1)
	testenv.Equal(t, "blocks of SQL: to serve, to move, and to take that back", len(blocks), 3)
	run := func(block int) {
		t.Helper()
		_, err := admin.ExecContext(ctx, strings.NewReplacer("gaojian", name, "secret", password).Replace(blocks[block][1]))
		testenv.OK(t, err)
	}
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.WithoutCancel(ctx), "DROP USER IF EXISTS "+name)
		testenv.OK(t, err)
	})
	run(0)
	_, err = sqldb.Open(ctx, parse(target), sqldb.Options{Create: true})
	testenv.Is(t, err, sqldb.ErrDenied)

	s, ok := servertest.Start(t, store), must(t)
	publish := func(title string) string {
		t.Helper()
		a := ok(s.Archives.SubmitArchive(s.Creator(7), draft(title))).GetArchive()
		ok(s.Archives.ReviewArchive(s.As(auth.Reviewer), approval(a)))
		testenv.Eventually(t, func() error { return shows(ctx, s.Client, a.GetBvid(), title) })
		return a.GetBvid()
	}
	kept, purged := publish("kept"), publish("purged")
	ok(s.Archives.DeleteArchive(s.Creator(7), &apiv1.DeleteArchiveRequest{Id: purged}))
	ok(s.Archives.PurgeArchive(s.Creator(7), &apiv1.PurgeArchiveRequest{Id: purged}))
	testenv.Eventually(t, func() error { return shows(ctx, s.Client, purged, "") })
	aid, err := idgen.Parse(kept)
	testenv.OK(t, err)
	_, err = apiv1.NewInteractionServiceClient(s.Conn).RecordInteractions(s.As(auth.Service), &apiv1.RecordInteractionsRequest{
		BatchId: "one", Interactions: []*apiv1.Interaction{{Aid: int64(aid), Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(1))}},
	})
	testenv.OK(t, err)
	testenv.Eventually(t, func() error {
		got, err := s.Viewers.GetPublicArchive(ctx, &apiv1.GetPublicArchiveRequest{Id: kept})
		if err == nil && got.GetCounts().GetView() != 1 {
			err = errors.New("the view is not counted")
		}
		return err
	})

	printed := ""
	for _, command := range [][]string{
		{"rebuild", "public"},
		{"rebuild", "list"},
		{"shard", "list"},
		{"shard", "sql", "select count(*) from log"},
		{"backup", filepath.Join(t.TempDir(), "full")},
		{"schema", "status", "--store", login.String()},
	} {
		printed += s.CLI(command...)
	}
	s.Verify()

	run(1)
	printed += s.CLI("shard", "move", "0", "--to", target.String(), "--cutover")
	publish("moved")
	printed += s.CLI("shard", "drop", "0") + s.CLI("jobs", "list", "--json")
	run(2)
	s.Stop()
	s = servertest.Start(t, store, func(c *server.Config) { c.DataDir = s.Config.DataDir })
	publish("restarted")
	s.Verify()
	testenv.Equal(t, "the password is printed", strings.Contains(printed, password), false)
}
