package broker

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

// probeBytes is small, so that a probe takes little from others on a disk that is nearly full.
const probeBytes = 1 << 20

// ErrDiskFull is the fault for an embedded broker that cannot write.
var ErrDiskFull = fault.New(fault.Unavailable, "DISK_FULL", "the disk is full, so the broker stores nothing; it goes on by itself once the data directory has room")

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// isFileError leaves out a missing file, from which JetStream recovers by itself.
func isFileError(err error) bool {
	_, onFile := errors.AsType[*fs.PathError](err)
	return onFile && !errors.Is(err, fs.ErrNotExist) || isDiskFull(err)
}

// probeDisk fails unless a file can be written in the broker's directory.
func (b *Broker) probeDisk() error {
	path := filepath.Join(b.Dir, "probe")
	defer os.Remove(path)
	return os.WriteFile(path, make([]byte, probeBytes), 0o600)
}

// awaitRestart returns when ctx ends, or with the cause once the server has failed to write and the disk takes
// writes again. JetStream refuses all writes to a stream after one has failed, until it is started again.
// Meanwhile it stays up, so that groups can read what it has.
func (b *Broker) awaitRestart(ctx context.Context, s *server.Server, log *serverLog) error {
	var failure error
	for failure == nil {
		if retry.Sleep(ctx, retryPause) != nil {
			return nil
		}
		if failed := log.failedWrite.Load(); failed != nil {
			failure = *failed
		} else if b.checkServer(s) != nil {
			_ = retry.Sleep(ctx, retryPause) // A stream that is being made looks damaged for a moment.
			failure = b.checkServer(s)
		}
	}
	b.fail(failure)
	for retry.Sleep(ctx, retryPause) == nil {
		err := b.probeDisk()
		if err == nil {
			break
		}
		b.fail(err)
	}
	return failure
}

func (b *Broker) checkServer(s *server.Server) error {
	for _, topic := range streamTopics() {
		health := s.Healthz(&server.HealthzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Stream: b.Names.Stream(topic)})
		// Any other status is about the port, and a stream that is not found is made when it is needed.
		if health.Status == "unavailable" && health.StatusCode != http.StatusNotFound {
			return errors.New(health.Error)
		}
	}
	return nil
}
