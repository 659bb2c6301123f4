package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/server"
)

// process is a program's process, and a connection to it. A restart replaces the connection.
type process struct {
	conn    *grpc.ClientConn
	address server.Address
	dataDir string
	keyring *auth.Keyring

	run     *run
	program string
	tokens  map[auth.Role]string
	cmd     *exec.Cmd
	input   io.Closer
}

// start runs the program, in a data directory of its own, until the run ends.
func (p program[Settings]) start(ctx context.Context, r *run, settings Settings) (_ *process, err error) {
	s := &process{run: r, program: p.name, tokens: map[auth.Role]string{}}
	if s.dataDir, err = r.tempDir(); err != nil {
		return nil, err
	}
	if s.keyring, err = auth.OpenKeyring(s.dataDir); err != nil {
		return nil, err
	}
	for _, role := range []auth.Role{auth.Gateway, auth.Reviewer, auth.Admin} {
		if s.tokens[role], err = s.keyring.Issue(auth.Principal{Role: role}, 24*time.Hour); err != nil {
			return nil, err
		}
	}
	r.cleanup(func(context.Context) error { return s.stop() })
	return s, p.restart(ctx, s, settings)
}

// restart gives a server a new process, on the same data directory.
func (p program[Settings]) restart(ctx context.Context, s *process, settings Settings) error {
	if err := s.stop(); err != nil {
		return err
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), programVar+"="+p.name), os.Stderr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	s.cmd, s.input = cmd, input
	profile := filepath.Join(s.run.CPUProfile, s.run.name+"-"+p.name)
	if err := json.NewEncoder(input).Encode(orders{DataDir: s.dataDir, Profile: profile, Settings: encoded}); err != nil {
		return err
	}
	if err := json.NewDecoder(output).Decode(&s.address); err != nil {
		return fmt.Errorf("%s did not start: %w", p.name, err)
	}
	s.conn, err = client.Dial(s.address.GRPC, client.Options{})
	return err
}

func (s *process) stop() error {
	if s.cmd == nil {
		return nil
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
	err := errors.Join(s.input.Close(), s.cmd.Wait())
	s.cmd, s.conn = nil, nil
	return err
}

// as returns a context whose calls are a reviewer's or an admin's.
func (s *process) as(ctx context.Context, role auth.Role) context.Context {
	return client.WithToken(ctx, s.tokens[role])
}

// asCreator returns a context whose calls a gateway makes for a creator.
func (s *process) asCreator(ctx context.Context, mid int64) context.Context {
	return client.ActingFor(s.as(ctx, auth.Gateway), mid)
}

func (s *process) archives() apiv1.ArchiveServiceClient { return apiv1.NewArchiveServiceClient(s.conn) }

// submit sends an archive that the run has not sent before.
func (s *process) submit(ctx context.Context) (*apiv1.ArchiveChange, error) {
	mid, req := s.run.corpus.submit(s.run.next())
	return s.archives().SubmitArchive(s.asCreator(ctx, mid), req)
}

// do takes an action inside the server's process.
func (s *process) do(ctx context.Context, action, argument string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.address.URL()+"/bench/"+action+"?argument="+url.QueryEscape(argument), nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s", action, cause)
	}
	return nil
}

// measure adds to work's sample what the work cost the server, and profiles it if asked to.
func (s *process) measure(ctx context.Context, work func() (sample, error)) (_ sample, err error) {
	if dir := s.run.CPUProfile; dir != "" {
		if err := errors.Join(os.MkdirAll(dir, 0o750), s.do(ctx, "start-profile", "")); err != nil {
			return sample{}, err
		}
		defer func() { err = errors.Join(err, s.do(ctx, "stop-profile", "")) }()
	}
	before, _ := usage(s.cmd.Process.Pid)
	measured, err := s.run.measureMySQL(work)
	after, peak := usage(s.cmd.Process.Pid)
	if measured.peak = peak; measured.ops > 0 {
		measured.cpu = (after - before) / time.Duration(measured.ops)
	}
	return measured, err
}

// usage returns a process's CPU time and its most resident bytes, or zeros on a system without /proc.
func usage(pid int) (cpu time.Duration, peak uint64) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0
	}
	stat, _ := proc.Stat()
	status, _ := proc.NewStatus()
	return time.Duration(stat.CPUTime() * float64(time.Second)), status.VmHWM
}
