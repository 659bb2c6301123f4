package rebuild_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/query"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// archives is how many a site starts with. Their aids are 1 and up.
const archives = 300

// site is a filled store, and how its servers are set up.
type site struct {
	t      *testing.T
	url    sqldb.URL
	store  *dbproxy.Store
	search *elastic.Engine // nil unless its lists are there
}

func newSite(t *testing.T, u sqldb.URL, search bool) *site {
	t.Helper()
	s := &site{t: t, url: u, store: dbproxytest.Open(t, u)}
	if search {
		s.search = elastictest.Open(t, s.store.Control().ID())
	}
	pt.Import(t, s.store, 1, archives, "old")
	return s
}

// eachSite runs a test on the embedded engines, and on the real ones.
func eachSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) { test(t, newSite(t, u, u.Engine() == sqldb.MySQL)) })
}

// start returns a server whose read models have caught up.
func (s *site) start(changes ...func(*server.Config)) *servertest.Server {
	s.t.Helper()
	server := servertest.Start(s.t, s.url, append([]func(*server.Config){func(c *server.Config) {
		c.CacheMiB = 0
		if s.search != nil {
			c.Search, c.SearchShards = elastictest.URL(s.t).String(), elastictest.Shards
		}
	}}, changes...)...)
	pt.Settle(s.t, s.store, server.List, server.Public)
	return server
}

// check fails unless the list and the C side have all of the first archives, and those up to last.
func check(ctx context.Context, server *servertest.Server, last int64, token string) error {
	page, err := server.Lists.ListArchives(ctx, &apiv1.ListArchivesRequest{Mid: pt.MID, ConsistencyToken: []string{token}})
	if err != nil {
		return err
	} else if int64(page.GetTotalSize()) < last || len(page.GetArchives()) != query.DefaultPageSize {
		return fmt.Errorf("the list has %d archives with %d on its page, want %d", page.GetTotalSize(), len(page.GetArchives()), last)
	}
	req := new(apiv1.BatchGetPublicArchivesRequest)
	for range 20 {
		req.Ids = append(req.Ids, fmt.Sprint(1+rand.IntN(archives)))
	}
	found, err := server.Viewers.BatchGetPublicArchives(ctx, req)
	if err == nil && len(found.GetMissingIds()) > 0 {
		return fmt.Errorf("the C side lacks %v", found.GetMissingIds())
	}
	return err
}

// traffic adds and edits archives, and reads each write back, until it is stopped. Any error fails the test.
func (s *site) traffic(server *servertest.Server) (stop func()) {
	admin := server.As(auth.Admin)
	var rounds atomic.Int64
	end := pt.Run(s.t, func(running context.Context) error {
		for aid := int64(archives + 1); running.Err() == nil; aid++ {
			written, err := server.Imports.ImportArchives(admin, &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{
				{Aid: aid, Mid: pt.MID, Title: "new"},
				{Aid: 1 + rand.Int64N(archives), Mid: pt.MID, Title: fmt.Sprint("edit ", aid), Counts: &apiv1.Counts{View: aid}},
			}})
			if err == nil {
				err = check(admin, server, aid, written.GetConsistencyToken())
			}
			rounds.Add(1)
			if err != nil {
				rounds.Store(1 << 62)
				return err
			}
		}
		return nil
	})
	return func() {
		goal := rounds.Load() + 2
		eventually(s.t, "more traffic", func() bool { return rounds.Load() >= min(goal, 1<<62) })
		end()
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !holds() {
			return errors.New(what)
		}
		return nil
	})
}

func buildsOf(t *testing.T, model projections.Model) projections.Builds {
	t.Helper()
	builds, err := model.Builds(t.Context())
	testenv.OK(t, err)
	return builds
}

func startRebuild(t *testing.T, server *servertest.Server, model projections.Name, rate int64) string {
	t.Helper()
	j, err := apiv1.NewReadModelServiceClient(server.Conn).Rebuild(server.As(auth.Admin), &apiv1.RebuildRequest{Model: string(model), Rate: rate})
	testenv.OK(t, err)
	return j.GetName()
}

func steer(t *testing.T, server *servertest.Server, req *apiv1.SteerJobRequest) {
	t.Helper()
	_, err := apiv1.NewJobServiceClient(server.Conn).SteerJob(server.As(auth.Admin), req)
	testenv.OK(t, err)
}

func awaitJob(t *testing.T, server *servertest.Server, name string, want apiv1.JobStatus, done int64) (j *apiv1.Job) {
	t.Helper()
	admin := server.As(auth.Admin)
	testenv.Eventually(t, func() (err error) {
		if j, err = apiv1.NewJobServiceClient(server.Conn).GetJob(admin, &apiv1.GetJobRequest{Name: name}); err == nil && (j.GetStatus() != want || j.GetDone() < done) {
			return fmt.Errorf("the job is %v", j)
		}
		return err
	})
	return j
}
