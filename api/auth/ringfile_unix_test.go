//go:build unix

package auth

import (
	"os"
	"syscall"
	"testing"
)

func TestRotationByRootKeepsTheOwner(t *testing.T) {
	const server = 12345
	ring := must(OpenKeyring(t.TempDir()))
	if err := os.Chown(string(ring.file), server, -1); err != nil {
		t.Skipf("needs root: %v", err)
	}
	must(ring.Rotate())
	if owner := must(os.Stat(string(ring.file))).Sys().(*syscall.Stat_t).Uid; owner != server {
		t.Errorf("the ring now belongs to user %d", owner)
	}
}
