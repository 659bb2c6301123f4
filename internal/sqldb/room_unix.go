//go:build linux || darwin || freebsd

package sqldb

import "golang.org/x/sys/unix"

// roomIn returns how many bytes may still be written in a directory. Some file systems report no size.
func roomIn(directory string) (bytes uint64, known bool) {
	var disk unix.Statfs_t
	err := unix.Statfs(directory, &disk)
	return uint64(max(disk.Bavail, 0)) * uint64(disk.Bsize), err == nil && disk.Blocks > 0 //nolint:unconvert // The types differ between systems.
}
