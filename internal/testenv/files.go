package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// NoFileHolds returns an error that names each file under a directory whose bytes hold a text.
//
// It leaves out SQLite's -shm files. They hold no rows, and closing one here
// would release the locks that this process's databases have on it.
func NoFileHolds(directory, text string) error {
	var holders []error
	files := os.DirFS(directory)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "-shm") {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if bytes.Contains(content, []byte(text)) {
			holders = append(holders, fmt.Errorf("%s holds %q", name, text))
		}
		return err
	})
	return errors.Join(append(holders, err)...)
}
