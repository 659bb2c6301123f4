package faults_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// A file size limit of one byte fails every write that the process makes to a file.
func TestAFullDataDirectory(t *testing.T) {
	t.Parallel()
	p := servertest.Spawn(t, sqldb.URL{}, "--shards=2")
	a := publish(t, p.Client, "before")
	awaitListed(t, p.Client, creator, "before", 1)
	awaitShown(t, p.Client, a, "before", 0)

	var usual unix.Rlimit
	testenv.OK(t, unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, nil, &usual))
	testenv.OK(t, unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: usual.Max}, nil))
	_, err := p.Archives.EditArchive(p.Creator(creator), retitle(a, "refused"))
	testenv.Equal(t, "a write", client.Reason(err), "STORE_UNAVAILABLE")
	testenv.Equal(t, "a read", must(p.Archives.GetArchive(p.Creator(creator), &apiv1.GetArchiveRequest{Id: a.GetBvid()})).GetTitle(), "before")
	awaitListed(t, p.Client, creator, "before", 1)
	awaitStale(t, p.Client, a)

	testenv.OK(t, unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, &usual, nil))
	testenv.Eventually(t, func() error {
		_, err := p.Archives.EditArchive(p.Creator(creator), retitle(a, "after"))
		return err
	})
	awaitListed(t, p.Client, creator, "after", 1)
	p.Verify()
}
