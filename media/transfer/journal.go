package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gaojian/gaojian/media"
)

// journalLife is how long an entry is kept. The server forgets uploads and request ids sooner, by default.
const journalLife = 7 * 24 * time.Hour

// Journal remembers which uploads a user's commands have begun, so that one which is run again goes on with them.
//
// An entry is an empty file, named after a hash of the content and after the upload. So a file that has changed is
// never joined to its old bytes, and any instance can be asked. Other servers and creators just lack the upload.
// The zero Journal remembers nothing.
type Journal struct {
	directory string
	scope     string
	entries   map[media.ID]string // the paths of those that this command has used
}

// OpenJournal opens the journal in the user's cache directory. Commands share uploads only if they have the same scope.
// With an error, it returns the zero Journal.
func OpenJournal(scope string) (*Journal, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return new(Journal), err
	}
	directory := filepath.Join(cache, "gaojian", "uploads")
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return new(Journal), err
	}
	entries, err := os.ReadDir(directory)
	if err != nil {
		return new(Journal), err
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > journalLife {
			_ = os.Remove(filepath.Join(directory, entry.Name())) // The next command tries again.
		}
	}
	return &Journal{directory: directory, scope: scope, entries: map[media.ID]string{}}, nil
}

// FindOrCreate returns the upload that was begun for a file's content and how much of it the server has, or else begins one.
func (j *Journal) FindOrCreate(ctx context.Context, c *Client, file *io.SectionReader) (id media.ID, offset int64, err error) {
	if j.directory == "" {
		id, err = c.Create(ctx, media.UploadsPath, file.Size())
		return id, 0, err
	}
	key, err := j.keyOf(ctx, file)
	if err != nil {
		return 0, 0, err
	}
	names, err := fs.Glob(os.DirFS(j.directory), key+"*")
	if err != nil {
		return 0, 0, err
	}
	for _, name := range names {
		id, named := media.ParseName(strings.TrimPrefix(name, key))
		if !named {
			continue
		}
		err := c.persist(ctx, func(ctx context.Context, _ func()) (err error) {
			offset, err = c.offset(ctx, id, file.Size())
			return err
		})
		if !IsGone(err) {
			j.entries[id] = filepath.Join(j.directory, name)
			return id, offset, err
		}
	}
	if id, err = c.Create(ctx, media.UploadsPath, file.Size()); err != nil {
		return 0, 0, err
	}
	j.entries[id] = filepath.Join(j.directory, key+id.String())
	return id, 0, os.WriteFile(j.entries[id], nil, 0o600)
}

func (j *Journal) keyOf(ctx context.Context, file *io.SectionReader) (string, error) {
	const step = 16 << 20 // between two looks at the context
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", j.scope)
	for offset := int64(0); offset < file.Size() && ctx.Err() == nil; offset += step {
		if _, err := io.Copy(hash, io.NewSectionReader(file, offset, step)); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x.", hash.Sum(nil)), ctx.Err()
}

// Forget drops the entries that this command has used.
func (j *Journal) Forget() {
	for id := range j.entries {
		j.ForgetUpload(id)
	}
}

// ForgetUpload drops one of them.
func (j *Journal) ForgetUpload(id media.ID) {
	if path, used := j.entries[id]; used {
		_ = os.Remove(path) // Failing that, it is dropped when it is old.
	}
}
