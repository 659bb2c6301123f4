package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/migrations/legacy"
)

type jobsCmd struct {
	List     jobsListCmd     `cmd:"" default:"withargs" help:"List the jobs, and exit with 1 if one has stopped."`
	Watch    jobsWatchCmd    `cmd:"" help:"Follow a job until it ends."`
	Pause    jobsPauseCmd    `cmd:"" help:"Make a job stand still."`
	Resume   jobsResumeCmd   `cmd:"" help:"Let a paused job go on."`
	Throttle jobsThrottleCmd `cmd:"" help:"Change a job's rate."`
	Cancel   jobsCancelCmd   `cmd:"" help:"Stop a job, and undo what it has begun; or dismiss one that has failed."`
}

type jobsListCmd struct{ remoteReport }

func (c *jobsListCmd) Run(e *env, conn *grpc.ClientConn) error {
	list, err := apiv1.NewJobServiceClient(conn).ListJobs(e, new(apiv1.ListJobsRequest))
	if err != nil {
		return err
	}
	return c.reportHealth(e, list, len(list.GetStopped()) == 0, func(p *printer) {
		printJobs(p, list.GetJobs()...)
		printStoppedJobs(p, list)
	})
}

func printStoppedJobs(p *printer, list *apiv1.ListJobsResponse) {
	for _, name := range slices.Sorted(maps.Keys(list.GetStopped())) {
		p.line("The job %s has stopped: %s", name, list.GetStopped()[name])
	}
	for _, j := range list.GetJobs() {
		if j.GetStatus() == apiv1.JobStatus_JOB_STATUS_FAILED && j.GetName() != legacy.JobName { // An adoption must be resumed or abandoned.
			p.line("Start %s again, or dismiss it with `gaojian jobs cancel %[1]s`.", j.GetName())
		}
	}
}

func printJobs(p *printer, jobs ...*apiv1.Job) {
	p.row("JOB", "STATUS", "PHASE", "PROGRESS", "STARTED", "PROBLEM")
	for _, j := range jobs {
		p.row(j.GetName(), jobStatus(j), j.GetPhase(), jobProgress(j), localTime(j.GetStartedAt()), j.GetProblem())
	}
}

func printJob(p *printer, j *apiv1.Job) { printJobs(p, j) }

func jobStatus(j *apiv1.Job) string { return strings.TrimPrefix(word(j.GetStatus()), "status ") }

func jobProgress(j *apiv1.Job) string {
	text := fmt.Sprint(j.GetDone())
	if j.GetTotal() > 0 {
		text += fmt.Sprintf(" of %d", j.GetTotal())
	}
	if j.GetTimeLeft() != nil {
		text += fmt.Sprintf(", %s left", j.GetTimeLeft().AsDuration().Round(time.Second))
	}
	return text
}

type namedJob struct {
	remoteReport
	Name string `arg:"" help:"The job's name."`
}

func (c *namedJob) steer(e *env, conn *grpc.ClientConn, req *apiv1.SteerJobRequest) error {
	req.Name = c.Name
	return ask(e, c.output, apiv1.NewJobServiceClient(conn).SteerJob, req, printJob)
}

type jobsPauseCmd struct{ namedJob }

func (c *jobsPauseCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steer(e, conn, &apiv1.SteerJobRequest{Paused: new(true)})
}

type jobsResumeCmd struct{ namedJob }

func (c *jobsResumeCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steer(e, conn, &apiv1.SteerJobRequest{Paused: new(false)})
}

type jobsCancelCmd struct{ namedJob }

func (c *jobsCancelCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steer(e, conn, &apiv1.SteerJobRequest{Cancel: true})
}

type jobsThrottleCmd struct {
	namedJob
	Rate int64 `arg:"" help:"The most rows a second; 0 for no limit."`
}

func (c *jobsThrottleCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steer(e, conn, &apiv1.SteerJobRequest{Rate: &c.Rate})
}

type jobsWatchCmd struct{ namedJob }

func (c *jobsWatchCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.awaitJob(e, conn, c.Name, printJob)
}

// awaitJob watches a job to its end, and then reports it.
func (o output) awaitJob(e *env, conn *grpc.ClientConn, name string, show func(*printer, *apiv1.Job)) error {
	j, err := watchJob(e, conn, name, nil)
	if err != nil {
		return err
	}
	return o.report(e, j, func(p *printer) { show(p, j) })
}

const jobPoll = 100 * time.Millisecond

// watchJob shows a job's progress until it is done, or until enough, which may be nil, returns true.
// A job that fails or is cancelled is an error. The job itself goes on if the command is interrupted.
func watchJob(e *env, conn *grpc.ClientConn, name string, enough func(*apiv1.Job) bool) (*apiv1.Job, error) {
	bar := e.progress(-1, name)
	defer bar.Close()
	for problem := ""; ; {
		j, err := rpc.Retrying(apiv1.NewJobServiceClient(conn).GetJob)(e, &apiv1.GetJobRequest{Name: name})
		switch {
		case e.Err() != nil:
			return nil, fmt.Errorf("no longer watching; the job goes on, and `gaojian jobs cancel %s` stops it", name)
		case err != nil:
			return nil, err
		case j.GetStatus() == apiv1.JobStatus_JOB_STATUS_FAILED:
			return j, fmt.Errorf("%s failed: %s", name, j.GetProblem())
		case j.GetStatus() == apiv1.JobStatus_JOB_STATUS_CANCELLED:
			return j, fmt.Errorf("%s was cancelled", name)
		case j.GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE, enough != nil && enough(j):
			return j, nil
		case j.GetProblem() != problem && j.GetProblem() != "":
			_ = bar.Clear()
			fmt.Fprintf(e.stderr, "%s is held up: %s\n", name, printable(j.GetProblem()))
		}
		problem = j.GetProblem()
		bar.Describe(fmt.Sprintf("%s: %s: %s", name, j.GetPhase(), jobProgress(j)))
		_ = bar.Set64(j.GetDone())
		time.Sleep(jobPoll)
	}
}
