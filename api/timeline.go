package api

import (
	"cmp"
	"context"
	"strconv"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

const timelinePage = 500

func (p *production) GetTimeline(ctx context.Context, req *apiv1.GetTimelineRequest) (*apiv1.Timeline, error) {
	aid, err := idgen.Parse(req.GetId())
	if err != nil {
		return nil, err
	}
	var bad fault.Fields
	size := query.PageSize(&bad, req.GetPageSize(), timelinePage, timelinePage)
	skip := numberToken(&bad, req.GetPageToken()) + int64(query.Skip(&bad, req.GetSkip()))
	if err := bad.Err(); err != nil {
		return nil, err
	}
	page, err := p.stored.Timeline(ctx, owner(ctx), aid, skip, size)
	if err != nil {
		return nil, err
	}

	resp := &apiv1.Timeline{
		State: page.Status(), Locked: page.Locked(), CreatedAt: page.CreatedAt().Proto(), PublishedAt: page.PublishedAt().Proto(),
		Tasks: int32(page.Tasks), TasksDone: int32(page.TasksDone), TotalSize: page.Total,
	}
	if page.More {
		resp.NextPageToken = strconv.FormatInt(skip+int64(len(page.Spans)), 10)
	}
	for _, span := range page.Spans {
		resp.Steps = append(resp.Steps, timelineStep(ctx, span, page.Messages))
	}
	return resp, nil
}

var attemptOutcomes = map[storedpb.StepChange]apiv1.AttemptOutcome{
	storedpb.StepChange_STEP_CHANGE_UNSPECIFIED: apiv1.AttemptOutcome_ATTEMPT_OUTCOME_RUNNING,
	storedpb.StepChange_STEP_CHANGE_PASSED:      apiv1.AttemptOutcome_ATTEMPT_OUTCOME_PASSED,
	storedpb.StepChange_STEP_CHANGE_FAILED:      apiv1.AttemptOutcome_ATTEMPT_OUTCOME_FAILED,
	storedpb.StepChange_STEP_CHANGE_TIMED_OUT:   apiv1.AttemptOutcome_ATTEMPT_OUTCOME_TIMED_OUT,
	storedpb.StepChange_STEP_CHANGE_REJECTED:    apiv1.AttemptOutcome_ATTEMPT_OUTCOME_REJECTED,
}

func timelineStep(ctx context.Context, span *flow.Span, messages eventlog.Texts) *apiv1.TimelineStep {
	step := &apiv1.TimelineStep{
		Step:       span.Step,
		Cid:        span.CID,
		Revision:   span.Revision,
		Current:    span.Current,
		Flow:       span.Flow,
		Outcome:    apiv1.StepStatus(span.Status),
		Reason:     string(messages[span.Message]),
		QueuedAt:   span.QueuedAt.Proto(),
		FinishedAt: span.FinishedAt.Proto(),
		Wait:       durationpb.New(span.Wait),
		Work:       durationpb.New(span.Work),
		TraceId:    span.Trace.ID(),
	}
	if len(span.Attempts) > 0 {
		step.StartedAt = span.Attempts[0].StartedAt.Proto()
	}
	shown := query.ShownAttempts(span)
	step.EarlierAttempts = int32(len(span.Attempts) - len(shown))
	for _, attempt := range shown {
		actor := actorFor(ctx, attempt.Actor)
		if actor == anyStaff {
			attempt.Trace = "" // One trace over several verdicts would tell that they were one person's.
		}
		step.Attempts = append(step.Attempts, &apiv1.Attempt{
			Actor:      actor,
			Outcome:    cmp.Or(attemptOutcomes[attempt.End], apiv1.AttemptOutcome_ATTEMPT_OUTCOME_CANCELLED),
			Reason:     string(messages[attempt.Message]),
			StartedAt:  attempt.StartedAt.Proto(),
			FinishedAt: attempt.EndedAt.Proto(),
			TraceId:    attempt.Trace.ID(),
		})
	}
	return step
}
