package rebuild_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const (
	running   = apiv1.JobStatus_JOB_STATUS_RUNNING
	done      = apiv1.JobStatus_JOB_STATUS_DONE
	cancelled = apiv1.JobStatus_JOB_STATUS_CANCELLED
)

func TestRebuildUnderWritesAndReads(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		server, other := s.start(), s.start()
		stop := s.traffic(server)
		for _, model := range []projections.Model{server.List, server.Public} {
			before := buildsOf(t, model)
			j := awaitJob(t, other, startRebuild(t, server, model.Name(), archives), done, archives)
			testenv.Equal(t, "problem", j.GetProblem(), "")
			if after := buildsOf(t, model); after.Served == before.Served || after != (projections.Builds{Served: after.Served, Current: after.Served}) {
				t.Errorf("the builds of %s went from %+v to %+v", model.Name(), before, after)
			}
			eventually(t, "the old build is erased", func() bool {
				left, _ := model.Checkpoints(t.Context(), before.Served)
				return len(left) == 0
			})
			server.Verify()
		}
		stop()
		other.Verify()
	})
}

func TestRebuildResumesAfterARestart(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		first := s.start()
		name := startRebuild(t, first, projections.List, 10)
		testenv.Equal(t, "total", awaitJob(t, first, name, running, 3).GetTotal(), archives)
		testenv.Equal(t, "a second start", startRebuild(t, first, projections.List, 0), name)
		begun := buildsOf(t, first.List).Next
		first.Stop()

		pt.Import(t, s.store, 1, archives, "meanwhile")
		second := s.start(func(c *server.Config) { c.DataDir = first.Config.DataDir })
		steer(t, second, &apiv1.SteerJobRequest{Name: name, Rate: new(int64(0))})
		testenv.Equal(t, "archives copied", awaitJob(t, second, name, done, 0).GetDone(), archives)
		testenv.Equal(t, "the served build", buildsOf(t, second.List).Served, begun)
		second.Verify()
	})
}

func TestACancelledRebuildLeavesNothing(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		server := s.start()
		before := buildsOf(t, server.List)
		name := startRebuild(t, server, projections.List, 10)
		awaitJob(t, server, name, running, 1)
		steer(t, server, &apiv1.SteerJobRequest{Name: name, Cancel: true})
		awaitJob(t, server, name, cancelled, 0)
		testenv.Equal(t, "builds", buildsOf(t, server.List), before)
	})
}

// The archive is in a replaced build, the served one and a paused one.
func TestAPurgeLeavesNoTextInAnyFile(t *testing.T) {
	t.Parallel()
	const secret = "forget-me"
	s := newSite(t, testenv.SQLite(t), false)
	pt.Import(t, s.store, 1, 1, secret)
	server := s.start()
	files := []string{filepath.Join(server.Config.DataDir, "list.db"), server.Public.URL().File()}
	// Another process does the reading, since closing a file would drop this one's locks on it.
	holds := func(file string) bool {
		text, _ := exec.CommandContext(t.Context(), "cat", file, file+"-wal").Output()
		return bytes.Contains(text, []byte(secret))
	}
	for i, model := range []projections.Model{server.List, server.Public} {
		awaitJob(t, server, startRebuild(t, server, model.Name(), 0), done, archives)
		name := startRebuild(t, server, model.Name(), 20)
		eventually(t, "the new build has the archive", func() bool {
			at, err := model.Checkpoints(t.Context(), buildsOf(t, model).Next)
			return err == nil && at[s.store.ShardOf(archive.Kind.Stream(1)).Number()].Filled >= 1
		})
		steer(t, server, &apiv1.SteerJobRequest{Name: name, Paused: new(true)})
		testenv.Equal(t, "the text is in "+files[i], holds(files[i]), true)
	}

	for _, request := range []string{"DELETE /v1/archives/1", "POST /v1/archives/1:purge"} {
		testenv.Equal(t, request, server.REST(server.Token(auth.Principal{Role: auth.Admin}), request, "").Status, http.StatusOK)
	}
	eventually(t, "the text is gone", func() bool { return !slices.ContainsFunc(files, holds) })
	server.Verify()
}

func TestLostModelsRefill(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		server := s.start()
		admin := server.As(auth.Admin)
		before := []projections.Builds{buildsOf(t, server.List), buildsOf(t, server.Public)}
		stop := pt.Run(t, func(running context.Context) error {
			for running.Err() == nil {
				if err := check(admin, server, archives, ""); err != nil && status.Code(err) != codes.Unavailable {
					return err
				}
			}
			return nil
		})
		testenv.OK(t, sqldb.Drop(t.Context(), server.Public.URL()))
		if s.search != nil {
			testenv.OK(t, s.search.Drop(t.Context()))
		} else {
			testenv.OK(t, os.Remove(filepath.Join(server.Config.DataDir, "list.db")))
		}

		written := pt.Import(t, s.store, archives+1, archives+1, "later")
		pt.Settle(t, s.store, server.List, server.Public)
		stop()
		testenv.OK(t, check(admin, server, archives+1, written.String()))
		for i, model := range []projections.Model{server.List, server.Public} {
			testenv.Equal(t, "the build is the lost one", buildsOf(t, model) == before[i], false)
		}
		server.Verify()
	})
}

func TestAnInstanceStartsWithoutTheCSide(t *testing.T) {
	t.Parallel()
	u, proxy := testenv.ProxiedMySQL(t)
	proxy.Cut()
	s := newSite(t, testenv.SQLite(t), false)
	server := servertest.Start(t, s.url, func(c *server.Config) { c.PublicStore = u })
	admin := server.As(auth.Admin)
	written, err := server.Imports.ImportArchives(admin, &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{{Aid: archives + 1, Mid: pt.MID, Title: "new"}}})
	testenv.OK(t, err)
	_, err = server.Viewers.GetPublicArchive(admin, &apiv1.GetPublicArchiveRequest{Id: "1"})
	testenv.Equal(t, "a viewer's answer", status.Code(err), codes.Unavailable)

	proxy.Mend()
	testenv.Eventually(t, func() error { return check(admin, server, archives+1, written.GetConsistencyToken()) })
	server.Verify()
}
