package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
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
func (p program[Settings]) start(ctx context.Context, r *run, settings Settings) *process {
	s := &process{run: r, program: p.name, dataDir: r.tempDir(), tokens: map[auth.Role]string{}}
	s.keyring = must(auth.OpenKeyring(s.dataDir))
	for _, role := range []auth.Role{auth.Gateway, auth.Reviewer, auth.Service, auth.Admin} {
		s.tokens[role] = must(s.keyring.Issue(auth.Principal{Role: role}, 24*time.Hour))
	}
	r.cleanup(func(context.Context) error { return s.stop() })
	p.restart(ctx, s, settings)
	return s
}

// restart gives a server a new process, on the same data directory.
func (p program[Settings]) restart(ctx context.Context, s *process, settings Settings) {
	ok(s.stop())
	cmd := exec.CommandContext(context.WithoutCancel(ctx), must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), programVar+"="+p.name), os.Stderr
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	ok(cmd.Start())
	s.cmd, s.input = cmd, input
	profile := filepath.Join(s.run.CPUProfile, s.run.name+"-"+p.name)
	ok(json.NewEncoder(input).Encode(host{DataDir: s.dataDir, Profile: profile, Settings: must(json.Marshal(settings))}))
	if err := json.NewDecoder(output).Decode(&s.address); err != nil {
		ok(fmt.Errorf("%s did not start: %w", p.name, err))
	}
	s.conn = must(client.Dial(s.address.GRPC, client.Options{}))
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

// as returns a context whose calls are made in a role.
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

// list returns the first page of a creator's list.
func (s *process) list(ctx context.Context, mid int64) (*apiv1.ListArchivesResponse, error) {
	return apiv1.NewListServiceClient(s.conn).ListArchives(s.as(ctx, auth.Admin), &apiv1.ListArchivesRequest{Mid: mid})
}

// do takes actions inside the server's process, one after another.
func (s *process) do(ctx context.Context, actions ...action) {
	for _, action := range actions {
		req := must(http.NewRequestWithContext(ctx, http.MethodPost, s.address.URL()+"/bench/"+string(action), nil))
		resp, err := http.DefaultClient.Do(req)
		ok(err)
		cause := must(io.ReadAll(resp.Body))
		ok(resp.Body.Close())
		if resp.StatusCode != http.StatusOK {
			ok(fmt.Errorf("%s: %s", action, cause))
		}
	}
}

// measure adds to work's sample what the work cost the server, and profiles it if asked to.
func (s *process) measure(ctx context.Context, work func() sample) sample {
	profiles := s.run.CPUProfile
	if profiles != "" {
		ok(os.MkdirAll(profiles, 0o750))
		s.do(ctx, startProfile)
	}
	before, _ := usage(s.cmd.Process.Pid)
	measured := s.run.measureMySQL(work)
	after, peak := usage(s.cmd.Process.Pid)
	measured.cpu, measured.peak = measured.perOp(after-before), peak
	if profiles != "" {
		s.do(ctx, stopProfile)
	}
	return measured
}

// measuring returns a side that is measured as a whole.
func (s *process) measuring(round side) side {
	return func(ctx context.Context) sample { return s.measure(ctx, func() sample { return round(ctx) }) }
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
