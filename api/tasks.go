package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
)

const longestClaim = 30 * time.Second

// Tasks returns the service for workers.
func Tasks(commands *command.Service) Service {
	workers := only(auth.Worker)
	return Service{
		Desc:   &apiv1.TaskService_ServiceDesc,
		Impl:   &tasks{commands: commands},
		Routes: routes(apiv1.RegisterTaskServiceHandlerClient, apiv1.NewTaskServiceClient),
		Access: map[string]Access{
			"ClaimTasks": {Roles: workers.Roles, Waits: true}, "ExtendTask": workers, "CompleteTask": workers, "FailTask": workers,
		},
	}
}

type tasks struct {
	apiv1.UnimplementedTaskServiceServer
	commands *command.Service
}

func (t *tasks) ClaimTasks(ctx context.Context, req *apiv1.ClaimTasksRequest) (*apiv1.ClaimTasksResponse, error) {
	if req.GetWait().AsDuration() < 0 {
		return nil, fault.BadField("wait", "must not be negative")
	}
	giveUp, cancel := context.WithTimeout(ctx, min(req.GetWait().AsDuration(), longestClaim))
	defer cancel()
	// A shutdown ends the wait, and must not lose the reply of a claim that is under way.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	call := callOf(ctx, req.GetRequestId(), req)
	call.Owner, call.Trace = 0, "" // A claim joins the trace of whichever revision it gets.
	results, err := t.commands.Claim(ctx, giveUp, call, archive.Claim{Step: req.GetStep(), Tasks: int(cmp.Or(req.GetMaxTasks(), 1))})
	if err != nil {
		return nil, err
	}
	resp := &apiv1.ClaimTasksResponse{UnknownStep: !t.commands.Knows(req.GetStep())}
	for _, result := range results {
		content := result.ContentView(result.Content)
		for _, lease := range result.Leases {
			if task := flow.Leased(result.Run, lease, 0); task != nil {
				resp.Tasks = append(resp.Tasks, taskOf(result.Archive, content, task))
			}
		}
		if flow.StepOf(result.Run, req.GetStep()).GetPerPart() { // Each task has its own.
			content.Parts = nil
		}
	}
	return resp, nil
}

func taskOf(a archive.Archive, content *apiv1.Content, task *storedpb.Task) *apiv1.Task {
	view := &apiv1.Task{
		Id:             fmt.Sprintf("%d-%d", a.AID, task.GetLease()),
		Step:           task.GetStep(),
		Flow:           a.Run.GetFlow().GetName(),
		Attempt:        task.GetAttempts(),
		Aid:            int64(a.AID),
		Bvid:           a.AID.BVID(),
		Mid:            int64(a.MID()),
		Channel:        a.Channel(),
		Revision:       a.Pending().Number,
		Content:        content,
		Lease:          durationpb.New(time.Duration(flow.StepOf(a.Run, task.GetStep()).GetLease()) * time.Microsecond),
		LeaseExpiresAt: eventlog.Time(task.GetDue()).Proto(),
		Deadline:       flow.Deadline(a.Run, task).Proto(),
		Traceparent:    a.Run.GetTrace(),
	}
	if i := slices.IndexFunc(content.GetParts(), func(p *apiv1.Part) bool { return p.GetCid() == task.GetCid() }); i >= 0 {
		view.Part, view.InputUrl = content.GetParts()[i], content.GetParts()[i].GetFileUrl()
	} else if len(content.GetParts()) > 0 {
		view.InputUrl = content.GetParts()[0].GetFileUrl()
	}
	view.OutputUrl = media.UploadsPath + "?" + taskParameter + "=" + view.GetId()
	return view
}

func (t *tasks) ExtendTask(ctx context.Context, req *apiv1.ExtendTaskRequest) (*apiv1.ExtendTaskResponse, error) {
	result := t.answer(ctx, req, archive.Answer{Outcome: archive.StillWorking})
	if result.Err != nil {
		return nil, result.Err
	}
	task := flow.Leased(result.Run, result.Leases[0], 0)
	if task == nil { // since the request that this one repeats
		return nil, archive.ErrLeaseEnded
	}
	return &apiv1.ExtendTaskResponse{LeaseExpiresAt: eventlog.Time(task.GetDue()).Proto()}, nil
}

func (t *tasks) CompleteTask(ctx context.Context, req *apiv1.CompleteTaskRequest) (*apiv1.CompleteTaskResponse, error) {
	return new(apiv1.CompleteTaskResponse), t.answer(ctx, req, archive.Answer{Outcome: archive.Completed, Output: req.GetOutput()}).Err
}

func (t *tasks) FailTask(ctx context.Context, req *apiv1.FailTaskRequest) (*apiv1.FailTaskResponse, error) {
	answer := archive.Answer{Outcome: archive.FailedThisTime, Message: req.GetReason()}
	if req.GetPermanent() {
		answer.Outcome = archive.FailedForGood
	}
	return new(apiv1.FailTaskResponse), t.answer(ctx, req, answer).Err
}

type taskMutation interface {
	mutation
	GetId() string
}

func (t *tasks) answer(ctx context.Context, req taskMutation, answer archive.Answer) command.Result {
	aid, lease, err := parseTaskID("id", req.GetId())
	if err != nil {
		return command.Result{Err: err}
	}
	call := callOf(ctx, req.GetRequestId(), req)
	call.Owner, call.Within, answer.Lease = 0, fmt.Sprintf("%d/", lease), lease
	return t.commands.Execute(ctx, command.Order{Call: call, AID: aid, Command: answer})
}

func parseTaskID(field, text string) (idgen.AID, eventlog.Version, error) {
	id, number, _ := strings.Cut(text, "-")
	aid, badAID := idgen.Parse(id)
	lease, badLease := strconv.ParseInt(number, 10, 64)
	if badAID != nil || badLease != nil {
		return 0, 0, fault.BadField(field, "is not the id of a task; give the one that its claim returned")
	}
	return aid, eventlog.Version(lease), nil
}
