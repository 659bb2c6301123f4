package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

const writebackStep = 8 << 20

// startWriteback has the disk work while more bytes arrive, so that the sync at the end has little left to wait for.
// It also keeps uploads from piling up dirty pages, behind which the databases' syncs would wait.
func startWriteback(file *os.File, from, to int64) {
	if from, to = from/writebackStep*writebackStep, to/writebackStep*writebackStep; from < to {
		_ = unix.SyncFileRange(int(file.Fd()), from, to-from, unix.SYNC_FILE_RANGE_WRITE) // It is a hint, and the sync reports any failure.
	}
}
