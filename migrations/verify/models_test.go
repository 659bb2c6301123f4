package verify_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/verify"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const archives = 20

// damageable starts a server whose read models have caught up with a few archives.
func damageable(t *testing.T, u sqldb.URL, changes ...func(*server.Config)) *servertest.Server {
	t.Helper()
	server := servertest.Start(t, u, append(changes, func(c *server.Config) { c.Shards = 2 })...)
	pt.Import(t, server.Store, 1, archives, "title")
	pt.Settle(t, server.Store, server.List, server.Public)
	server.Verify()
	return server
}

// damageModel gives archive 1 another title, takes archive 2 away, and makes archive 99 up.
func damageModel(t *testing.T, store *dbproxy.Store, model projections.Model) {
	t.Helper()
	read := func(aid idgen.AID) projections.Item {
		items, err := projections.ReadItems(t.Context(), store.ShardOf(archive.Kind.Stream(aid)), []idgen.AID{aid})
		testenv.OK(t, err)
		return items[0]
	}
	changed, missing := read(1), read(2)
	changed.Content.Title, changed.LiveContent.Title = "wrong", "wrong"
	missing.State = missing.With(func(f *storedpb.Facts) { f.Purged = true })
	for _, item := range []projections.Item{changed, missing, pt.Item(99, 1, "made up")} {
		testenv.Eventually(t, func() error {
			at, err := projections.CheckpointOf(t.Context(), model, store.ShardOf(archive.Kind.Stream(item.AID)).Number())
			return errors.Join(err, model.Apply(t.Context(), at.Next(item)))
		})
	}
}

// findsAndRepairs expects the same findings without and with repair, and none afterwards.
func findsAndRepairs(t *testing.T, server *servertest.Server, want ...string) {
	t.Helper()
	slices.Sort(want)
	for _, repair := range []bool{false, true} {
		var got []string
		for _, f := range server.Findings(repair) {
			got = append(got, describe(f))
			testenv.Equal(t, got[len(got)-1]+" is repaired", f.GetRepaired(), repair)
		}
		slices.Sort(got)
		testenv.Equal(t, "findings", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	server.Verify()
}

func TestRepairsSQLModels(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		server := damageable(t, u)
		damageModel(t, server.Store, server.List)
		damageModel(t, server.Store, server.Public)
		findsAndRepairs(t, server,
			"list 1 DIFFERS [title]", "list 2 MISSING []", "list 99 EXTRA []", "public 1 DIFFERS [title]", "public 2 MISSING []", "public 99 EXTRA []")

		pt.Exec(t, server.List.(*list.Embedded).URL(), `UPDATE list_rows SET "view" = 9 WHERE aid = 3`, "UPDATE list_tabs SET size = size + 1")
		pt.Exec(t, server.Public.URL(), "DELETE FROM public_archives WHERE aid = 4")
		findsAndRepairs(t, server, "list 3 DIFFERS [counts key]", "list 0 DIFFERS [tab_counts]", "public 4 MISSING []")
	})
}

func TestRepairsTheSearchIndex(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	index := "/" + elastictest.Open(t, dbproxytest.Open(t, u).Control().ID()).Alias()
	server := damageable(t, u, func(c *server.Config) { c.Search, c.SearchShards = elastictest.URL(t).String(), elastictest.Shards })
	damageModel(t, server.Store, server.List)
	findsAndRepairs(t, server, "list 1 DIFFERS [title]", "list 2 MISSING []", "list 99 EXTRA []")

	// Changes by hand leave versions that no write of ours would replace.
	elastictest.Do(t, "POST "+index+"/_update/3?routing=7", `{"doc":{"view":9}}`)
	elastictest.Do(t, "DELETE "+index+"/_doc/4?routing=7", "")
	elastictest.Do(t, "PUT "+index+"/_doc/copy?routing=8", elastictest.Do(t, "GET "+index+"/_source/5?routing=7", ""))
	elastictest.Do(t, "PUT "+index+"/_doc/6?routing=7", elastictest.Do(t, "GET "+index+"/_source/6?routing=7", ""))
	elastictest.Do(t, "PUT "+index+"/_doc/7?routing=7", `{"aid":7}`)
	findsAndRepairs(t, server,
		"list 3 DIFFERS [counts key]", "list 4 MISSING []", "list 5 DIFFERS [routing]", "list 6 DIFFERS [external version]", "list 7 MISSING []")
}

func TestLagIsNotDamage(t *testing.T) {
	t.Parallel()
	store := dbproxytest.Open(t, testenv.SQLite(t))
	model, err := list.OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)
	pt.Import(t, store, 1, archives, "old")
	runner := &projections.Runner{Store: store, Model: model, Pace: follow.Pace{Poll: time.Millisecond, Linger: 300 * time.Millisecond}, Log: testenv.Logger(t)}
	pt.Run(t, runner.Run)
	for round := range 3 {
		pt.Import(t, store, 1, archives+idgen.AID(round), fmt.Sprint("round ", round))
		var checked int32
		for req := new(apiv1.VerifyRequest); ; {
			page, err := verify.New(store, command.Kinds(), model).Page(t.Context(), req)
			testenv.OK(t, err)
			testenv.Equal(t, "findings", fmt.Sprint(page.GetFindings(), page.GetInFlux()), "[] 0")
			checked, req.PageToken = checked+page.GetArchives(), page.GetNextPageToken()
			if req.GetPageToken() == "" {
				break
			}
		}
		testenv.Equal(t, "archives checked", checked, int32(archives+round))
	}
}

func TestBackgroundPassesRepair(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		server := damageable(t, u, func(c *server.Config) { c.VerifyEvery = 100 * time.Millisecond })
		damageModel(t, server.Store, server.List)
		damageModel(t, server.Store, server.Public)
		testenv.Eventually(t, func() error {
			metrics := server.REST("", "GET /metrics", "").Body
			want := []string{`unrepaired{scope="shared"} 0`, `unrepaired{scope="local"} 0`}
			for _, problem := range []string{"differs", "missing", "extra"} {
				for _, subject := range []string{"list", "public"} {
					want = append(want, fmt.Sprintf(`findings_total{problem=%q,repaired="true",subject=%q}`, problem, subject))
				}
			}
			for _, line := range want {
				if !strings.Contains(metrics, "gaojian_verify_"+line) {
					return fmt.Errorf("the metrics lack %s", line)
				}
			}
			return nil
		})
		server.Verify()
	})
}
