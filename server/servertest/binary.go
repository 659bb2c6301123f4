package servertest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/internal/testenv"
)

var built struct {
	sync.Once
	path string
	err  error
}

// build keeps the binary in one place for each checkout, so that the test
// packages share it and the go command links it only when it is stale.
func build(ctx context.Context, root string) (string, error) {
	source := filepath.Join(root, "cmd", "gaojian")
	// Listing the sources makes go test's cached results depend on them.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// A run with other flags, such as an overlay, must not replace the binary of its neighbours.
	dir := filepath.Join(cache, "gaojian-test", fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(root+os.Getenv("GOFLAGS")))))
	if err := os.MkdirAll(dir, 0o700); err != nil { //nolint:gosec // Only a checksum comes from the environment.
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir, source).CombinedOutput(); err != nil { //nolint:gosec // The paths are the checkout's.
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "gaojian"))
}

// Command returns a run of the real binary that no GAOJIAN_* variable of the test's reaches.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	built.Do(func() { built.path, built.err = build(t.Context(), testenv.Root(t)) })
	testenv.OK(t, built.err)
	cmd := exec.CommandContext(t.Context(), built.path, args...) //nolint:gosec // The arguments are the test's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GAOJIAN_") })
	DieWithTest(cmd)
	return cmd
}

// Outcome is how a command ended.
type Outcome struct {
	Status         int
	Stdout, Stderr string
}

// Exec runs the real binary to its end.
func Exec(t testing.TB, args ...string) Outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := Command(t, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		testenv.OK(t, err)
	}
	return Outcome{Status: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// TryCLI runs a command against the instance.
func (c *Client) TryCLI(args ...string) Outcome {
	c.t.Helper()
	return Exec(c.t, append([]string{"--data", c.dataDir}, args...)...)
}

// CLI runs a command against the instance and returns its output. It must succeed.
func (c *Client) CLI(args ...string) string {
	c.t.Helper()
	outcome := c.TryCLI(args...)
	if outcome.Status != 0 {
		c.t.Fatalf("gaojian %s: exit status %d\n%s%s", strings.Join(args, " "), outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	return outcome.Stdout
}
