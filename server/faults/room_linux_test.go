package faults_test

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// smallDisk returns a directory on a disk of 32 MiB.
func smallDisk(t *testing.T) string {
	t.Helper()
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		t.Skipf("it needs the right to mount a small disk: %v", err)
	}
	t.Cleanup(func() { testenv.OK(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	return disk
}

func TestAFullDiskUnderTheBinaryLogRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	m := startOddMySQL(t, "--log-bin="+filepath.Join(disk, "binlog"))
	s := servertest.Start(t, database(m.verified("stalled")), small)
	defer m.kill() // MySQL looks for room only once a minute.

	testenv.Is(t, os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 32<<20), 0o600), unix.ENOSPC)
	// The instance's own leases are the writes that hang.
	testenv.Eventually(t, func() error {
		for _, reading := range s.Alarms.Read(t.Context()) {
			if errors.Is(reading.Cause, sqldb.ErrStalled) {
				return nil
			}
		}
		return errors.New("no alarm says that commits hang")
	})
}

func TestAFullDiskIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	s := servertest.Start(t, sqldb.FileURL(filepath.Join(disk, "gaojian.db")), small)
	a := publish(t, s.Client, "before")
	edit := func(title string) error {
		_, err := s.Archives.EditArchive(s.Creator(creator), retitle(a, title))
		return err
	}

	filler := filepath.Join(disk, "filler")
	// The scrub that follows a start may free a little room.
	whileFull := func(check func() error) {
		testenv.Eventually(t, func() error {
			testenv.Is(t, os.WriteFile(filler, make([]byte, 32<<20), 0o600), unix.ENOSPC)
			return check()
		})
	}
	whileFull(func() error { return want("the reason", client.Reason(edit(rand.Text())), "DISK_FULL") })
	whileFull(func() error {
		status := s.TryCLI("status")
		return want(status.Stdout, status.Status == 1 && strings.Contains(status.Stdout, disk+" has "), true)
	})
	whileFull(func() error {
		ready := s.REST("", "GET /readyz", "").Body
		return want(ready, strings.Contains(ready, `"shard 0":"DISK_FULL"`), true)
	})

	testenv.OK(t, os.Remove(filler))
	testenv.OK(t, edit("after"))
	awaitListed(t, s.Client, creator, "after", 1)
	awaitShown(t, s.Client, revise(t, s.Client, a, "last"), "last", 0)
	testenv.Eventually(t, func() error { return want("the exit status", s.TryCLI("status").Status, 0) })
	s.Verify()
}
