package faults_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestPurgedTextLeavesEveryFile(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Shards = 1 })
	dir, admin := s.Config.DataDir, s.Token(auth.Principal{Role: auth.Admin})
	purge := func(id, text string) {
		testenv.Equal(t, "the text is stored", testenv.NoFileHolds(dir, text) != nil, true)
		testenv.Equal(t, "delete", s.REST(admin, "DELETE /v1/archives/"+id, "").Status, http.StatusOK)
		testenv.Equal(t, "purge", s.REST(admin, "POST /v1/archives/"+id+":purge", "{}").Status, http.StatusOK)
		testenv.Eventually(t, func() error { return testenv.NoFileHolds(dir, text) })
	}

	copied := publish(t, s.Client, "inbothcopies")
	awaitShown(t, s.Client, copied, "inbothcopies", 0)
	s.CLI("shard", "move", "0", "--to", sqldb.FileURL(filepath.Join(dir, "moved.db")).String(), "--cutover")
	purge(copied.GetBvid(), "inbothcopies")

	// By now the scrub that follows the opening of a database is over.
	later := publish(t, s.Client, "inthenewcopy")
	awaitShown(t, s.Client, later, "inthenewcopy", 0)
	awaitListed(t, s.Client, creator, "inthenewcopy", 1)
	purge(later.GetBvid(), "inthenewcopy")
	s.Verify()
}
