//go:build linux || darwin || freebsd

package diskspace

import "golang.org/x/sys/unix"

// Of returns the space of the file system that holds a directory. Some report no size.
func Of(directory string) (space Space, known bool) {
	var disk unix.Statfs_t
	err := unix.Statfs(directory, &disk)
	block := int64(disk.Bsize) //nolint:unconvert // The types differ between systems.
	return Space{Free: max(int64(disk.Bavail), 0) * block, Total: int64(disk.Blocks) * block}, err == nil && disk.Blocks > 0
}
