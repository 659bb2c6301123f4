package api

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
)

// Jobs returns the service that shows and steers long tasks.
func Jobs(board *job.Board) Service {
	return Service{
		Desc:   &apiv1.JobService_ServiceDesc,
		Impl:   &jobs{board: board},
		Routes: routes(apiv1.RegisterJobServiceHandlerClient, apiv1.NewJobServiceClient),
		Access: map[string]Access{"ListJobs": admins, "GetJob": admins, "SteerJob": admins},
	}
}

type jobs struct {
	apiv1.UnimplementedJobServiceServer
	board *job.Board
}

func (s *jobs) ListJobs(ctx context.Context, _ *apiv1.ListJobsRequest) (*apiv1.ListJobsResponse, error) {
	all, err := s.board.List(ctx)
	if err != nil {
		return nil, err
	}
	stoppages, err := s.board.Stoppages(ctx)
	resp := &apiv1.ListJobsResponse{Stopped: map[string]string{}}
	for name, cause := range stoppages {
		resp.Stopped[string(name)] = cause
	}
	for _, j := range all {
		resp.Jobs = append(resp.Jobs, jobView(j))
	}
	return resp, err
}

func (s *jobs) GetJob(ctx context.Context, req *apiv1.GetJobRequest) (*apiv1.Job, error) {
	j, err := s.board.Get(ctx, job.Name(req.GetName()))
	return jobView(j), err
}

func (s *jobs) SteerJob(ctx context.Context, req *apiv1.SteerJobRequest) (*apiv1.Job, error) {
	if req.GetRate() < 0 {
		return nil, fault.BadField("rate", "must not be negative")
	}
	if req.GetCancel() {
		j, err := s.board.Cancel(ctx, job.Name(req.GetName()))
		return jobView(j), err
	}
	j, err := s.board.Steer(ctx, job.Name(req.GetName()), func(wanted *job.Steering) {
		if req.Paused != nil {
			wanted.Pause = req.GetPaused()
		}
		if req.Rate != nil {
			wanted.Rate = req.GetRate()
		}
	})
	return jobView(j), err
}

func jobView(j job.Job) *apiv1.Job {
	view := &apiv1.Job{
		Name: string(j.Name), Problem: cmp.Or(j.Stoppage(), j.Problem), Phase: j.Progress.Phase, Done: j.Progress.Done, Total: j.Progress.Total,
		Rate: j.Steering.Rate, StartedAt: timestamppb.New(j.Started), UpdatedAt: timestamppb.New(j.Updated),
	}
	switch {
	case j.Status == job.Done:
		view.Status = apiv1.JobStatus_JOB_STATUS_DONE
	case j.Status == job.Failed:
		view.Status = apiv1.JobStatus_JOB_STATUS_FAILED
	case j.Status == job.Cancelled:
		view.Status = apiv1.JobStatus_JOB_STATUS_CANCELLED
	case j.Steering.Cancel:
		view.Status = apiv1.JobStatus_JOB_STATUS_CANCELLING
	case j.Steering.Pause:
		view.Status = apiv1.JobStatus_JOB_STATUS_PAUSED
	default:
		view.Status = apiv1.JobStatus_JOB_STATUS_RUNNING
		if left := j.Progress.Left(); left > 0 {
			view.TimeLeft = durationpb.New(left)
		}
	}
	return view
}
