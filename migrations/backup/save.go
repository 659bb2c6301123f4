package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Save stores what take writes as a new file, which has its name only once it is whole, checked and on disk.
func Save(path string, take func(io.Writer) error) (Manifest, error) {
	if err := refuseExisting(path); err != nil {
		return Manifest{}, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return Manifest{}, fmt.Errorf("%s cannot be made: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := take(draft); err != nil {
		return Manifest{}, err
	}
	f, err := Check(draft, path)
	if err != nil {
		return Manifest{}, err
	}
	if err := errors.Join(draft.Sync(), draft.Close(), refuseExisting(path)); err != nil {
		return Manifest{}, err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return Manifest{}, err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // Not every system can sync a directory.
	}
	return f.Manifest, nil
}

func refuseExisting(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s exists, and a backup replaces nothing; choose another name", path), err)
	}
	return nil
}
