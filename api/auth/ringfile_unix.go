//go:build unix

package auth

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives file the owner of the file at path, so that a rotation under
// sudo does not lock the server out of its own ring.
func keepOwner(file *os.File, path string) error {
	old, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Chown(int(old.Sys().(*syscall.Stat_t).Uid), -1)
}

// syncDir makes a rename durable, so that a crash cannot bring a retired key back.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
