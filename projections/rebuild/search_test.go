package rebuild_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// behindProxy returns a proxy to the cluster, which is cut, and the setting that uses it.
func behindProxy(t *testing.T) (*testenv.Proxy, func(*server.Config)) {
	t.Helper()
	u := elastictest.URL(t)
	proxy := testenv.NewProxy(t, u.Host)
	proxy.Cut()
	u.Host = proxy.Addr()
	return proxy, func(c *server.Config) { c.Search, c.SearchShards = u.String(), elastictest.Shards }
}

func TestFromEmbeddedToSearch(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SQLite(t), false)
	cluster := elastictest.Open(t, s.store.Control().ID())
	embedded := s.start()
	embedded.Stop()

	proxy, searching := behindProxy(t)
	server := servertest.Start(t, s.url, searching, func(c *server.Config) { c.DataDir = embedded.Config.DataDir })
	s.traffic(server)() // The embedded list serves for as long as the cluster cannot.
	stop := s.traffic(server)
	proxy.Mend()
	awaitJob(t, server, startRebuild(t, server, projections.List, 0), done, archives)
	eventually(t, "the embedded list is deleted", func() bool {
		_, err := os.Stat(filepath.Join(server.Config.DataDir, "list.db"))
		return errors.Is(err, os.ErrNotExist)
	})
	stop()
	testenv.OK(t, projections.Serving(t.Context(), cluster))
	server.Verify()
}

func TestSearchOutage(t *testing.T) {
	t.Parallel()
	length := time.Second
	if os.Getenv("GAOJIAN_TEST_LONG") != "" {
		length = time.Minute
	}
	s := newSite(t, testenv.SQLite(t), true)
	proxy, searching := behindProxy(t)
	server := servertest.Start(t, s.url, searching)
	admin, last := server.As(auth.Admin), int64(archives)

	// The first outage is under way when the server starts.
	for _, length := range []time.Duration{0, length} {
		proxy.Cut()
		var token string
		for end := time.Now().Add(length); token == "" || time.Now().Before(end); {
			last++
			written, err := server.Imports.ImportArchives(admin, &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{{Aid: last, Mid: pt.MID, Title: "in the dark"}}})
			testenv.OK(t, err)
			token = written.GetConsistencyToken()
			testenv.Eventually(t, func() error {
				_, err := server.Viewers.GetPublicArchive(admin, &apiv1.GetPublicArchiveRequest{Id: fmt.Sprint(last)})
				return err
			})
			for _, parameters := range []string{"", "?consistency_token=" + token} {
				reply := server.REST(server.Token(auth.Principal{Role: auth.Admin}), "GET /v1/creators/7/archives"+parameters, "")
				if reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "SEARCH_UNAVAILABLE") || !strings.Contains(reply.Body, "cannot be reached") {
					t.Fatalf("the list answers %d %s", reply.Status, reply.Body)
				}
			}
		}
		if out := server.TryCLI("status"); out.Status != 1 || !strings.Contains(out.Stdout, "the search cluster cannot be reached") {
			t.Errorf("status gives %+v", out)
		}

		proxy.Mend()
		testenv.Eventually(t, func() error { return check(admin, server, last, token) })
		server.Verify()
	}
	testenv.Eventually(t, func() error {
		metrics := server.REST("", "GET /metrics", "").Body
		for _, want := range []string{`lag_entries{follower="list",shard="1"} 0`, `lag_seconds{follower="public",shard="0"} 0`, `healthy{follower="list",shard="0"} 1`} {
			if !strings.Contains(metrics, "gaojian_follower_"+want) {
				return fmt.Errorf("the metrics lack %s", want)
			}
		}
		return nil
	})
}
