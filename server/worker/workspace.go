package worker

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/media/transfer"
)

const (
	workspacePattern = "gaojian-task-*"
	lockName         = "lock"
	outputName       = "output"
)

// workspace is one attempt's private temporary directory. It is locked while it is in use,
// so the next worker to start can tell which ones a killed worker has left behind.
type workspace struct {
	directory             string
	inputPath, outputPath string
	lock                  *flock.Flock
	// output is opened before the program runs, so no link that the program makes can lead out of it.
	output *os.Root
}

func newWorkspace() (*workspace, error) {
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	directory, err := os.MkdirTemp(temporary, workspacePattern)
	if err != nil {
		return nil, err
	}
	s := &workspace{directory: directory, outputPath: filepath.Join(directory, outputName), lock: flock.New(filepath.Join(directory, lockName))}
	if err = s.lock.Lock(); err == nil {
		err = os.Mkdir(s.outputPath, 0o700)
	}
	if err == nil {
		s.output, err = os.OpenRoot(s.outputPath)
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Close(), os.RemoveAll(directory))
	}
	return s, nil
}

// fetch copies the task's input. Its extension is that of the type which the server found, so no creator chooses any of its path.
func (s *workspace) fetch(ctx context.Context, files *transfer.Client, address string) error {
	s.inputPath = filepath.Join(s.directory, "input"+path.Ext(address))
	file, err := os.OpenFile(s.inputPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(files.Fetch(ctx, address, file), file.Close())
}

func (s *workspace) remove(log *slog.Logger) {
	if err := errors.Join(s.output.Close(), s.lock.Close(), os.RemoveAll(s.directory)); err != nil {
		log.Warn("temporary files are left", "error", err)
	}
}

func removeAbandonedWorkspaces(log *slog.Logger) {
	// A workspace is locked before it gets its output directory, so this finds none that is still being made.
	outputs, _ := filepath.Glob(filepath.Join(os.TempDir(), workspacePattern, outputName)) // A directory that cannot be listed has nothing to remove.
	for _, output := range outputs {
		directory := filepath.Dir(output)
		lock := flock.New(filepath.Join(directory, lockName), flock.SetFlag(os.O_RDWR))
		if free, _ := lock.TryLock(); !free { // It is in use, or another user's.
			continue
		}
		if err := errors.Join(lock.Close(), os.RemoveAll(directory)); err != nil {
			log.Warn("a killed worker's temporary files are left", "error", err)
		}
	}
}
