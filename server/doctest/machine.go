package doctest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mvdan.cc/sh/v3/interp"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// tools are the programs that a page may use beside gaojian. Only curl has a network.
var tools = []string{"cat", "cp", "curl", "cut", "grep", "gunzip", "gzip", "head", "jq", "mkdir", "mv", "rm", "sed", "sleep", "tail", "touch", "wc"}

// machine starts the programs that the shell calls.
type machine struct {
	addresses
	t            *testing.T
	root, binary string
	log          *transcript

	servers sync.WaitGroup
	running sync.Map // a data directory → the func() that stops its server
}

func newMachine(t *testing.T, log *transcript) *machine {
	t.Helper()
	return &machine{addresses: addresses{actual: map[string]string{}}, t: t, root: testenv.Root(t), binary: servertest.Command(t).Path, log: log}
}

// GaojianArgs returns the arguments of a call, if it is one of gaojian.
func GaojianArgs(call []string) ([]string, bool) {
	for _, name := range [][]string{{"gaojian"}, {"go", "run", "./cmd/gaojian"}} {
		if len(call) >= len(name) && slices.Equal(call[:len(name)], name) {
			return call[len(name):], true
		}
	}
	return nil, false
}

func isServe(call []string) bool {
	args, ok := GaojianArgs(call)
	return ok && slices.Contains(args, "serve") && !slices.Contains(args, "--help")
}

func (m *machine) exec(ctx context.Context, written []string) error {
	shell := interp.HandlerCtx(ctx)
	call, servers, err := m.resolveArgs(written)
	if err != nil {
		return err
	}
	var env []string
	// Each also yields the values that later ones hide.
	for name := range maps.Collect(shell.Env.Each) {
		if variable := shell.Env.Get(name); variable.Exported {
			value, _, err := m.resolve(name, variable.String())
			if err != nil {
				return err
			}
			env = append(env, name+"="+value)
		}
	}
	command := func(ctx context.Context, program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // Running the page is the job.
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = shell.Dir, env, shell.Stdin, shell.Stdout, shell.Stderr
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 30*time.Second
		servertest.DieWithTest(cmd)
		return cmd
	}

	switch args, isGaojian := GaojianArgs(call); {
	case isServe(call):
		life, stop := context.WithCancel(m.t.Context())
		return m.serve(ctx, command(life, m.binary, args...), stop, dataDir(shell, args))
	case isGaojian:
		err = command(ctx, m.binary, args...).Run()
	case len(call) > 2 && call[0] == "go" && call[1] == "run" && strings.HasPrefix(call[2], "./docs/examples/"):
		err = m.example(ctx, command(ctx, filepath.Join(shell.Dir, "example.exe"), call[3:]...), call[2])
	case call[0] == "curl" && len(servers) > 0:
		// However else an argument may spell a host, curl connects to this one alone.
		err = command(ctx, "curl", append([]string{"-q", "-fsS", "--connect-to", "::" + servers[0]}, call[1:]...)...).Run()
	case call[0] != "curl" && slices.Contains(tools, call[0]):
		err = command(ctx, call[0], call[1:]...).Run()
	default:
		return fmt.Errorf("a test cannot run %q: mark the block not-run", call)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return interp.ExitStatus(exit.ExitCode())
	}
	return err
}

func dataDir(shell interp.HandlerContext, args []string) string {
	dir := cmp.Or(shell.Env.Get("GAOJIAN_DATA").String(), "gaojian-data")
	if i := slices.Index(args[:len(args)-1], "--data"); i >= 0 {
		dir = args[i+1]
	}
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(shell.Dir, dir)
}

// serve does what a reader would: it stops the server that is on the same data
// directory, and leaves the new one running in a terminal of its own.
func (m *machine) serve(ctx context.Context, cmd *exec.Cmd, interrupt func(), dir string) error {
	exited := make(chan struct{})
	if stop, ok := m.running.Swap(dir, func() { interrupt(); <-exited }); ok {
		stop.(func())()
	}
	m.servers.Go(func() {
		defer close(exited)
		if err := cmd.Run(); err != nil && !errors.Is(err, context.Canceled) {
			fmt.Fprintln(m.log, "the server ended:", err)
		}
	})
	for {
		if at, err := server.FindServer(dir); err == nil && answers(ctx, at.HTTP) {
			for _, host := range []string{"127.0.0.1", "localhost"} {
				m.replace(host+":8080", at.HTTP)
				m.replace(host+":8081", at.GRPC)
			}
			return nil
		}
		select {
		case <-exited:
			return interp.ExitStatus(1)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// answers takes any reply, since a port with TLS answers plain HTTP with an error.
func answers(ctx context.Context, hostPort string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+hostPort+"/healthz", nil)
	if err != nil {
		return false
	}
	req.Close = true
	reply, err := http.DefaultClient.Do(req)
	return err == nil && reply.Body.Close() == nil
}

func (m *machine) stopServers() {
	for _, stop := range m.running.Range {
		stop.(func())()
	}
}

var loggedBroker = regexp.MustCompile(`(?s).*broker=(nats://127\.0\.0\.1:\d+)`)

// example builds a program of the manual and runs it, by default on the broker of the last server.
func (m *machine) example(ctx context.Context, cmd *exec.Cmd, pkg string) error {
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", cmd.Path, pkg) //nolint:gosec // The package is the manual's.
	build.Dir, build.Stderr = m.root, m.log
	if err := build.Run(); err != nil {
		return err
	}
	broker := loggedBroker.FindStringSubmatch(m.log.String())
	if broker == nil {
		return errors.New("no server has logged its broker's address")
	}
	cmd.Env = append([]string{"NATS_URL=" + broker[1]}, cmd.Env...)
	return cmd.Run()
}
