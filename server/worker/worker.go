// Package worker runs an operator's program for each task of a production step, and keeps the task's lease meanwhile.
//
// A creator chooses the filename and the content that the program reads. So the filename is checked before it becomes
// an argument, the program gets no token, and the creator is told only what the program marks for them.
package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	claimWait    = 20 * time.Second
	killPatience = 5 * time.Second // between SIGTERM and SIGKILL
	exitBadInput = 65              // EX_DATAERR of sysexits.h

	// genericReason is what a creator is told unless the program marks a line for them.
	genericReason = "the step could not be done; try it again, or ask the staff"
)

// Config says which tasks to do, and how.
type Config struct {
	Step      string
	Parallel  int
	UntilIdle bool     // whether to end once no task is waiting
	Program   string   // its path
	Args      []string // in which {filename}, {aid} and {cid} are filled in
	// These take the program's output. The worker's own log goes to Stderr too.
	Stdout, Stderr io.Writer
}

type worker struct {
	Config
	tasks      apiv1.TaskServiceClient
	log        *slog.Logger
	warnOfStep sync.Once
}

// Run does tasks until ctx ends, and then finishes those that it holds.
func Run(ctx context.Context, tasks apiv1.TaskServiceClient, config Config) error {
	var output sync.Mutex
	config.Stdout, config.Stderr = lockedWriter{&output, config.Stdout}, lockedWriter{&output, config.Stderr}
	w := &worker{Config: config, tasks: tasks, log: slog.New(slog.NewTextHandler(config.Stderr, nil)).With("step", config.Step)}
	working, ctx := errgroup.WithContext(ctx)
	for range config.Parallel {
		working.Go(func() error { return w.work(ctx) })
	}
	return working.Wait()
}

// work does one task after another. When ctx ends, it finishes the one that it holds.
func (w *worker) work(ctx context.Context) error {
	// The first claim does not wait, so that a mistyped step is reported at once.
	for req := (&apiv1.ClaimTasksRequest{Step: w.Step}); ctx.Err() == nil; {
		claim, err := rpc.Retrying(w.tasks.ClaimTasks)(ctx, req)
		switch {
		case err != nil && ctx.Err() != nil:
		case status.Code(err) == codes.Unavailable && !w.UntilIdle:
			w.log.Warn("the server is unavailable; still trying", "error", rpc.Explain(err))
		case err != nil:
			return err
		case len(claim.GetTasks()) > 0:
			w.do(context.WithoutCancel(ctx), claim.GetTasks()[0])
		default:
			if claim.GetUnknownStep() {
				w.warnOfStep.Do(func() { w.log.Warn("no flow in the server's file has this step") })
			}
			if w.UntilIdle {
				return nil
			}
			req.Wait = durationpb.New(claimWait)
		}
	}
	return nil
}

func (w *worker) do(ctx context.Context, task *apiv1.Task) {
	log := w.log.With("archive", task.GetBvid(), "cid", task.GetPart().GetCid(), "attempt", task.GetAttempt())
	if trace := task.GetTraceparent(); trace != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "traceparent", trace)
	}
	leased, end := context.WithCancel(ctx)
	var keeping sync.WaitGroup
	keeping.Go(func() {
		defer end()
		w.keep(leased, task)
	})
	failure := w.execute(leased, task)
	lost := leased.Err() != nil
	end()
	keeping.Wait()

	var err error
	switch {
	case lost && failure != nil:
		log.Warn("stopped, because the lease has ended")
	case failure != nil:
		reason := cmp.Or(failure.forCreator, genericReason)
		log.Warn("failed", "error", failure.cause, "stderr", failure.lastLine, "reason", reason)
		_, err = rpc.Retrying(w.tasks.FailTask)(ctx, &apiv1.FailTaskRequest{Id: task.GetId(), RequestId: task.GetId(), Reason: reason, Permanent: failure.permanent})
	default:
		log.Info("passed")
		_, err = rpc.Retrying(w.tasks.CompleteTask)(ctx, &apiv1.CompleteTaskRequest{Id: task.GetId(), RequestId: task.GetId()})
	}
	if err != nil {
		log.Warn("the result was not accepted", "error", rpc.Explain(err))
	}
}

// keep extends a task's lease until ctx ends, or until the lease is lost.
func (w *worker) keep(ctx context.Context, task *apiv1.Task) {
	lease := task.GetLease().AsDuration()
	for renewed := time.Now(); time.Since(renewed) < lease; {
		if retry.Sleep(ctx, lease/3) != nil {
			return
		}
		call, cancel := context.WithTimeout(ctx, lease/2)
		_, err := w.tasks.ExtendTask(call, &apiv1.ExtendTaskRequest{Id: task.GetId()})
		cancel()
		if err == nil {
			renewed = time.Now()
		} else if client.Reason(err) == "LEASE_ENDED" {
			return
		}
	}
}

// attemptFailure is why an attempt failed. The cause and the last line of standard
// error may hold credentials, so they stay in the worker's log.
type attemptFailure struct {
	cause      error
	lastLine   string
	forCreator string // may be empty
	permanent  bool
}

// execute runs the program for a task, and returns nil if it passed.
func (w *worker) execute(ctx context.Context, task *apiv1.Task) *attemptFailure {
	args, err := fillIn(w.Args, task)
	if errors.Is(err, errNoPart) {
		return &attemptFailure{cause: err}
	} else if err != nil {
		return &attemptFailure{cause: err, forCreator: err.Error(), permanent: true}
	}
	var input bytes.Buffer
	encoder := json.NewEncoder(&input)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(rpc.JSON{Message: task}); err != nil {
		return &attemptFailure{cause: err}
	}
	stderr := newStderrLines()
	cmd := exec.CommandContext(ctx, w.Program, args...) //nolint:gosec // The operator names the program, and fillIn checks the rest.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &input, w.Stdout, io.MultiWriter(stderr, w.Stderr)
	// The program reads strangers' files, and has no need of our token.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GAOJIAN_") })
	cmd.Env = append(cmd.Env, "TRACEPARENT="+task.GetTraceparent(), "CREATOR_MARK="+stderr.mark)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killPatience
	if err = cmd.Run(); err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	stderr.endLine()
	reason := stderr.marked
	for i, template := range w.Args {
		if strings.Contains(template, "{filename}") { // Where the files are kept is not the creator's business.
			reason = strings.ReplaceAll(reason, args[i], task.GetPart().GetFilename())
		}
	}
	return &attemptFailure{cause: err, lastLine: stderr.last, forCreator: reason, permanent: cmd.ProcessState.ExitCode() == exitBadInput}
}

var errNoPart = errors.New("the worker wants a part's filename, and this step is on the whole archive")

// fillIn replaces the placeholders. A creator chose the filename, so it may not
// leave the directory that it is put in, or read as an option or a URL.
func fillIn(templates []string, task *apiv1.Task) ([]string, error) {
	filename := task.GetPart().GetFilename()
	values := strings.NewReplacer(
		"{filename}", filename, "{aid}", strconv.FormatInt(task.GetAid(), 10), "{cid}", strconv.FormatInt(task.GetPart().GetCid(), 10))
	args := make([]string, len(templates))
	for i, template := range templates {
		switch before, _, named := strings.Cut(template, "{filename}"); {
		case !named:
		case task.GetPart() == nil:
			return nil, errNoPart
		case !filepath.IsLocal(filename), !strings.Contains(before, "/") && (strings.ContainsAny(filename[:1], "-@") || strings.Contains(filename, ":")):
			return nil, fmt.Errorf("the filename %.200q is not a plain relative path", filename)
		}
		args[i] = values.Replace(template)
	}
	return args, nil
}

type lockedWriter struct {
	lock *sync.Mutex
	to   io.Writer
}

func (w lockedWriter) Write(p []byte) (int, error) {
	w.lock.Lock()
	defer w.lock.Unlock()
	return w.to.Write(p)
}
