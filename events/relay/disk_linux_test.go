package relay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestTheBrokerWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	disk := filepath.Join(dataDir, "broker")
	testenv.OK(t, os.Mkdir(disk, 0o700))
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("it needs the right to mount a small disk: %v", err)
	}
	t.Cleanup(func() { testenv.OK(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	fill := func() { testenv.Is(t, os.WriteFile(filler, make([]byte, 17<<20), 0o600), syscall.ENOSPC) }

	fill()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.DataDir = dataDir })
	freeWhenTold := func() {
		t.Helper()
		contains(t, stopped(t, s, "broker"), "the disk is full")
		contains(t, s.REST("", "GET /readyz", "").Body, "DISK_FULL")
		testenv.OK(t, os.Remove(filler))
	}
	freeWhenTold()
	var got record
	follow(t, configOf(t, s.Client, "search"), production, got.add)
	open(t, s.Client, "before")
	got.await(t, 2)

	fill()
	newWorkload(s.Client, 6).run(t, 40)
	freeWhenTold()
	got.equal(t, logOf(t, s.Client, production))
	testenv.OK(t, alarmOf(t, s, "broker"))
}

func TestTheBrokerRestartsItselfAfterAFailedWrite(t *testing.T) {
	s := start(t)
	var got record
	follow(t, configOf(t, s.Client, "search"), production, got.add)
	open(t, s.Client, "kept")
	id := submit(t, s.Client, "purged")
	got.await(t, 3)

	// Erasing a message writes its block anew, under this name.
	obstacle := filepath.Join(s.Config.DataDir, "broker/jetstream/$G/streams/GAOJIAN_ARCHIVE_PRODUCTION_V1/msgs/1.blk.tmp")
	testenv.OK(t, os.Mkdir(obstacle, 0o700))
	purge(t, s.Client, id)
	contains(t, stopped(t, s, "broker"), "1.blk.tmp")
	testenv.OK(t, os.RemoveAll(obstacle))
	last := submit(t, s.Client, "after")
	testenv.Eventually(t, func() error { return got.has(last) })
}

func (r *record) has(id string) error {
	if !slices.ContainsFunc(r.all(), func(e topicv1.Event) bool { return e.Subject == id }) {
		return fmt.Errorf("the consumer has no event of %s", id)
	}
	return nil
}
