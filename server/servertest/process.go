package servertest

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
)

// patience bounds a start on a busy machine.
const patience = 2 * time.Minute

// Process is `gaojian serve` as a child process. Its Client outlives a restart.
type Process struct {
	*Client
	DataDir string
	Address server.Address

	env     []string
	args    []string
	logFile string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Spawn runs the real binary on a store, with free ports, a data directory of its
// own and any more flags, and waits until it answers. The test's end kills it,
// and prints its output if the test has failed.
func Spawn(t testing.TB, store sqldb.URL, flags ...string) *Process {
	t.Helper()
	return SpawnWith(t, nil, store, flags...)
}

// SpawnWith is Spawn with more variables in the process's environment.
func SpawnWith(t testing.TB, env []string, store sqldb.URL, flags ...string) *Process {
	t.Helper()
	p := &Process{DataDir: t.TempDir(), env: env, logFile: filepath.Join(t.TempDir(), "output")}
	p.args = slices.Concat([]string{"serve", "--data", p.DataDir}, FreePorts())
	if !store.IsZero() {
		p.args = append(p.args, "--store", StoreFlag(store))
	}
	p.args = append(p.args, flags...)
	t.Cleanup(func() {
		if p.Client != nil {
			_ = p.Conn.Close()
		}
		if p.cmd != nil {
			p.Kill()
		}
		if t.Failed() {
			t.Logf("the server's output:\n%s", p.Output())
		}
	})
	p.start(t)
	return p
}

// StoreFlag spells a test database for a command line, with the test server's password.
func StoreFlag(store sqldb.URL) string {
	u, err := url.Parse(store.String())
	if server, serverErr := url.Parse(os.Getenv(testenv.MySQLVar)); err == nil && serverErr == nil && u.User != nil && u.User.Username() == server.User.Username() {
		u.User = server.User
		return u.String()
	}
	return store.String()
}

func (p *Process) start(t testing.TB, flags ...string) {
	t.Helper()
	output, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testenv.OK(t, err)
	defer output.Close()
	cmd, exited := Command(t, slices.Concat(p.args, flags)...), make(chan struct{})
	cmd.Env = append(cmd.Env, p.env...)
	cmd.Stdout, cmd.Stderr = output, output
	testenv.OK(t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop reports the status.
		close(exited)
	}()

	for tooLate := time.After(patience); !p.answers(t); {
		select {
		case <-exited:
			t.Fatalf("the server ended at its start: %v", cmd.ProcessState)
		case <-tooLate:
			t.Fatal("the server did not start")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *Process) answers(t testing.TB) bool {
	t.Helper()
	if p.Client == nil {
		if _, err := server.FindServer(p.DataDir); err != nil {
			return false
		}
		p.Client = connect(t, p.DataDir)
	}
	if _, err := grpc_health_v1.NewHealthClient(p.Conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest)); err != nil {
		return false
	}
	// Read again, since a restart moves the listeners that it does not pin.
	var err error
	p.Address, err = server.FindServer(p.DataDir)
	return err == nil
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails if the process has ended already.
	<-p.exited
}

// Stop asks for a graceful shutdown, and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	testenv.OK(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Restart kills the process if it still runs, and starts another with the same
// data, HTTP port, gRPC port and flags, and any more.
func (p *Process) Restart(flags ...string) {
	p.t.Helper()
	p.Kill()
	p.start(p.t, append([]string{"--listen", p.Address.HTTP, "--grpc-listen", p.Address.GRPC}, flags...)...)
}

// Pid returns the id of the present process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Pause freezes the process, as a stalled machine would.
func (p *Process) Pause() { p.signal("-STOP") }

// Resume undoes Pause.
func (p *Process) Resume() { p.signal("-CONT") }

// signal goes through the shell, because package syscall lacks these signals on some systems.
func (p *Process) signal(name string) {
	p.t.Helper()
	testenv.OK(p.t, exec.CommandContext(p.t.Context(), "sh", "-c", `kill "$0" "$1"`, name, strconv.Itoa(p.cmd.Process.Pid)).Run()) //nolint:gosec // The pid is the child's.
}

// Output returns all that the process, and those before it, printed and logged.
func (p *Process) Output() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
