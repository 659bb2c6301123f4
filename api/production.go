package api

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/stats"
	"github.com/gaojian/gaojian/query"
)

const (
	queuePage = 20
	// slowestDepth is how far the list of the slowest goes. Each page ranks all that come before it.
	slowestDepth = 10_000
)

// Production returns the service that shows and steers the way from submit to open.
func Production(commands *command.Service, stored *query.Archives, statistics *stats.Model, claims *control.Control) Service {
	return Service{
		Desc:   &apiv1.ProductionService_ServiceDesc,
		Impl:   &production{commands: commands, stored: stored, stats: statistics, claims: claims},
		Routes: routes(apiv1.RegisterProductionServiceHandlerClient, apiv1.NewProductionServiceClient),
		Access: map[string]Access{
			"GetTimeline":   ownersOrStaff,
			"RetryStep":     ownersOrStaff,
			"SkipStep":      staff,
			"ListReviews":   staff,
			"ClaimReview":   staff,
			"ListStuck":     staff,
			"ListFailed":    staff,
			"ListSlowest":   staff,
			"GetBacklog":    staff,
			"GetStatistics": staff,
		},
	}
}

type production struct {
	apiv1.UnimplementedProductionServiceServer
	commands *command.Service
	stored   *query.Archives
	stats    *stats.Model
	claims   *control.Control
}

func (p *production) RetryStep(ctx context.Context, req *apiv1.RetryStepRequest) (*apiv1.ArchiveChange, error) {
	selection := archive.Selection{Step: req.GetStep(), CID: idgen.CID(req.GetCid()), ExpectedRevision: req.ExpectedRevision}
	return execute(ctx, p.commands, &req.Id, req, archive.Retry{Selection: selection, Force: caller(ctx).Staff()})
}

func (p *production) SkipStep(ctx context.Context, req *apiv1.SkipStepRequest) (*apiv1.ArchiveChange, error) {
	selection := archive.Selection{Step: req.GetStep(), CID: idgen.CID(req.GetCid()), ExpectedRevision: req.ExpectedRevision}
	return execute(ctx, p.commands, &req.Id, req, archive.Skip{Selection: selection, Reason: req.GetReason()})
}

func (p *production) GetBacklog(ctx context.Context, _ *apiv1.GetBacklogRequest) (*apiv1.Backlog, error) {
	backlogs, err := p.stored.Backlogs(ctx)
	resp := new(apiv1.Backlog)
	for _, b := range backlogs {
		resp.Steps = append(resp.Steps, &apiv1.StepBacklog{
			Step: b.Step, Status: apiv1.StepStatus(b.Status), Archives: b.Streams, Tasks: b.Tasks, OldestQueuedAt: b.Oldest.Proto(),
		})
	}
	return resp, err
}

func (p *production) ListSlowest(ctx context.Context, req *apiv1.ListSlowestRequest) (*apiv1.ListSlowestResponse, error) {
	var bad fault.Fields
	size := query.PageSize(&bad, req.GetPageSize(), queuePage, query.MaxPageSize)
	period := stats.PeriodOf(&bad, req.GetPeriod(), time.Now())
	skip := int(min(numberToken(&bad, req.GetPageToken()), slowestDepth))
	if err := bad.Err(); err != nil {
		return nil, err
	}
	aids, err := p.stats.Slowest(ctx, period, min(skip+size+1, slowestDepth))
	if err != nil {
		return nil, err
	}
	aids = aids[min(skip, len(aids)):]
	found, count, err := p.stored.GetPage(ctx, aids[:min(size, len(aids))])
	if err != nil {
		return nil, err
	}
	resp := new(apiv1.ListSlowestResponse)
	if count < len(aids) {
		resp.NextPageToken = strconv.Itoa(skip + count)
	}
	for _, aid := range aids[:count] {
		if a, ok := found[aid]; ok {
			resp.Archives = append(resp.Archives, &apiv1.SlowArchive{
				Archive: a.OwnerView(a.Counts), TimeToFirstOpen: durationpb.New(a.PublishedAt().Std().Sub(a.CreatedAt().Std())),
			})
		}
	}
	return resp, nil
}

func (p *production) GetStatistics(ctx context.Context, req *apiv1.GetStatisticsRequest) (*apiv1.Statistics, error) {
	var bad fault.Fields
	period := stats.PeriodOf(&bad, req.GetPeriod(), time.Now())
	if err := bad.Err(); err != nil {
		return nil, err
	}
	return p.stats.Report(ctx, period)
}
