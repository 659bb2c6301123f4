// Package worker runs an operator's program for each task of a production step, and keeps the task's lease meanwhile.
// It fetches the part's upload for the program, and stores what the program leaves in its output directory.
//
// A creator chooses the filename and the content that the program reads. So the filename is checked before it becomes
// an argument, the program gets no token, and the creator is told only what the program marks for them.
package worker

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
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
	"github.com/gaojian/gaojian/media/transfer"
)

const (
	claimWait  = 20 * time.Second
	leaseEnded = "LEASE_ENDED"

	// genericReason is what a creator is told unless the program marks a line for them.
	genericReason = "the step could not be done; try it again, or ask the staff"
)

// Config says which tasks to do, and how.
type Config struct {
	Step      string
	Parallel  int
	UntilIdle bool     // whether to end once no task is waiting
	Program   string   // its path
	Args      []string // in which {input}, {output}, {filename}, {aid} and {cid} are filled in
	// Files fetches inputs and stores outputs. It may be nil unless MovesFiles.
	Files *transfer.Client
	// These take the program's output. The worker's own log goes to Stderr too.
	Stdout, Stderr io.Writer
}

// MovesFiles reports whether the program takes an input or leaves an output.
func (c Config) MovesFiles() bool { return c.uses(inputPlaceholder) || c.uses(outputPlaceholder) }

func (c Config) uses(placeholder string) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, placeholder) })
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
	if config.MovesFiles() {
		removeAbandonedWorkspaces(w.log)
	}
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
	defer keeping.Wait()
	defer end()

	output, failure := w.attempt(leased, task)
	if failure == nil {
		_, err := rpc.Retrying(w.tasks.CompleteTask)(ctx, &apiv1.CompleteTaskRequest{Id: task.GetId(), RequestId: task.GetId(), Output: output})
		switch {
		case err == nil:
			log.Info("passed")
			return
		case output == nil, client.Reason(err) == leaseEnded, status.Code(err) == codes.Unavailable:
			log.Warn("the result was not accepted", "error", rpc.Explain(err))
			return
		}
		failure = refusedOutput(rpc.Explain(err), err)
	}
	if leased.Err() != nil {
		log.Warn("stopped, because the lease has ended")
		return
	}
	reason := cmp.Or(failure.forCreator, genericReason)
	log.Warn("failed", "error", failure.cause, "stderr", failure.lastLine, "reason", reason)
	_, err := rpc.Retrying(w.tasks.FailTask)(ctx, &apiv1.FailTaskRequest{Id: task.GetId(), RequestId: task.GetId(), Reason: reason, Permanent: failure.permanent})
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
		} else if client.Reason(err) == leaseEnded {
			return
		}
	}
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
