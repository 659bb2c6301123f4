// Package disk is the media.Store in a directory, which several instances may share.
//
// A file is written only at its end, under a lock that is held for that one write. A writer
// that finds the end moved gives up, so no late or paused request can change what is stored.
package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/internal/diskspace"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
)

const (
	bufferSize = 512 << 10
	// directoryChars is how much of a file's name is also its directory's name: up_ and three digits.
	directoryChars = 6
	lockFile       = ".lock"
	lockRetry      = time.Millisecond
	// mostReserve is the room that uploads leave on the disk, which the databases may share. On a small disk it is a tenth.
	mostReserve = 1 << 30
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Store implements media.Store.
type Store struct{ root string }

// New returns the store in a directory, which is made when it gets its label.
func New(root string) *Store { return &Store{root: root} }

func (s *Store) pathOf(id media.ID) string {
	name := id.String()
	return filepath.Join(s.root, name[:directoryChars], name)
}

// CheckRoom fails unless so many more bytes would leave the reserve alone.
func (s *Store) CheckRoom(bytes int64) error {
	space, known := diskspace.Of(s.root)
	if reserve := min(mostReserve, space.Total/10); known && space.Free-bytes < reserve {
		return media.ErrFull.Because(fmt.Errorf("%s has %d MiB free, and uploads leave %d MiB", s.root, space.Free>>20, reserve>>20))
	}
	return nil
}

func (s *Store) Begin(_ context.Context, _ media.ID, size int64) (media.Handle, error) {
	return "", s.CheckRoom(size)
}

func (s *Store) Offset(_ context.Context, o media.Object) (int64, error) {
	info, err := os.Stat(s.pathOf(o.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, explain(err)
	}
	return info.Size(), nil
}

func (s *Store) Append(ctx context.Context, o media.Object, offset int64, from io.Reader) (int64, error) {
	name := s.pathOf(o.ID)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return 0, explain(err)
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, explain(err)
	}
	defer file.Close()

	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	end := &fileEnd{ctx: ctx, store: s, file: file, lock: flock.New(filepath.Join(filepath.Dir(name), lockFile)), offset: offset}
	written, err := io.CopyBuffer(end, io.LimitReader(from, o.Size-offset), buffer[:])
	if unsynced := s.sync(file, offset == 0); unsynced != nil {
		return 0, explain(unsynced)
	}
	return written, explain(err)
}

// fileEnd writes to a file for as long as nobody else does.
type fileEnd struct {
	ctx    context.Context //nolint:containedctx // It lasts for one call of Append.
	store  *Store
	file   *os.File
	lock   *flock.Flock
	offset int64
}

func (e *fileEnd) Write(p []byte) (int, error) {
	if err := e.store.CheckRoom(int64(len(p))); err != nil {
		return 0, err
	}
	if _, err := e.lock.TryLockContext(e.ctx, lockRetry); err != nil {
		return 0, err
	}
	defer e.lock.Close()
	if info, err := e.file.Stat(); err != nil {
		return 0, err
	} else if info.Size() != e.offset {
		return 0, media.ErrOffset
	}
	n, err := e.file.WriteAt(p, e.offset)
	startWriteback(e.file, e.offset, e.offset+int64(n))
	e.offset += int64(n)
	return n, err
}

// sync makes a file's bytes durable, and its name too if that may be new.
func (s *Store) sync(file *os.File, named bool) error {
	if err := file.Sync(); err != nil || !named {
		return err
	}
	return errors.Join(syncDirectory(filepath.Dir(file.Name())), syncDirectory(s.root))
}

func syncDirectory(name string) error {
	if runtime.GOOS == "windows" { // It cannot, and has no need to.
		return nil
	}
	directory, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// Seal syncs again, since the last bytes may be those of a process that was killed before it could.
func (s *Store) Seal(_ context.Context, o media.Object) error {
	file, err := os.OpenFile(s.pathOf(o.ID), os.O_WRONLY, 0)
	if err != nil {
		return explain(err)
	}
	defer file.Close()
	return explain(s.sync(file, true))
}

func (s *Store) Open(_ context.Context, id media.ID) (io.ReadSeekCloser, error) {
	file, err := os.Open(s.pathOf(id))
	if err != nil {
		return nil, explain(err)
	}
	return file, nil
}

func (s *Store) Remove(_ context.Context, o media.Object) error {
	name := s.pathOf(o.ID)
	err := os.Remove(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = syncDirectory(filepath.Dir(name))
	}
	return explain(err)
}

func (s *Store) List(_ context.Context, after media.ID, limit int) (found []media.Object, err error) {
	directories, err := os.ReadDir(s.root)
	if err != nil {
		return nil, explain(err)
	}
	for _, directory := range directories {
		if len(directory.Name()) != directoryChars || directory.Name() < after.String()[:directoryChars] || directory.Type().IsRegular() {
			continue
		}
		files, err := os.ReadDir(filepath.Join(s.root, directory.Name()))
		if err != nil {
			return nil, explain(err)
		}
		for _, file := range files {
			id, ours := media.ParseName(file.Name())
			if !ours || id <= after || !strings.HasPrefix(file.Name(), directory.Name()) {
				continue
			}
			if info, err := file.Info(); err == nil {
				found = append(found, media.Object{ID: id, Size: info.Size()})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, explain(err)
			}
			if len(found) == limit {
				return found, nil
			}
		}
	}
	return found, nil
}

func (s *Store) Label(ctx context.Context, offered media.Label) (media.Label, error) {
	name := filepath.Join(s.root, media.LabelFile)
	if offered != "" {
		if err := s.offerLabel(ctx, name, offered); err != nil {
			return "", explain(err)
		}
	}
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return media.Label(bytes.TrimSpace(text)), explain(err)
}

func (s *Store) offerLabel(ctx context.Context, name string, label media.Label) error {
	if err := os.MkdirAll(s.root, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.root, lockFile))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer lock.Close()
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() > 0 {
		return err
	}
	_, err = fmt.Fprintln(file, label)
	return errors.Join(err, s.sync(file, true))
}

// explain turns the system's error into one of media's faults.
func explain(err error) error {
	switch _, isFault := errors.AsType[*fault.Error](err); {
	case err == nil, isFault:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return media.ErrMissing.Because(err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return media.ErrFull.Because(err)
	default:
		return media.ErrUnavailable.Because(err)
	}
}
