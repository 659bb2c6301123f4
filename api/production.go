package api

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/stats"
	"github.com/gaojian/gaojian/query"
)

const (
	queuePage = 20
	// pageOverhead is more than a page's token and framing take.
	pageOverhead = 1 << 10
	stuckAfter   = time.Hour
	// slowestDepth is how far the list of the slowest goes. Each page ranks all that come before it.
	slowestDepth = 10_000
)

// Production returns the service that shows and steers the way from submit to open.
func Production(commands *command.Service, stored *query.Archives, statistics *stats.Model) Service {
	return Service{
		Desc:   &apiv1.ProductionService_ServiceDesc,
		Impl:   &production{commands: commands, stored: stored, stats: statistics},
		Routes: routes(apiv1.RegisterProductionServiceHandlerClient, apiv1.NewProductionServiceClient),
		Access: map[string]Access{
			"GetTimeline":   ownersOrStaff,
			"RetryStep":     ownersOrStaff,
			"SkipStep":      staff,
			"ListReviews":   staff,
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
}

func (p *production) RetryStep(ctx context.Context, req *apiv1.RetryStepRequest) (*apiv1.ArchiveChange, error) {
	selection := archive.Selection{Step: req.GetStep(), CID: idgen.CID(req.GetCid()), ExpectedRevision: req.ExpectedRevision}
	return execute(ctx, p.commands, &req.Id, req, archive.Retry{Selection: selection, Force: caller(ctx).Staff()})
}

func (p *production) SkipStep(ctx context.Context, req *apiv1.SkipStepRequest) (*apiv1.ArchiveChange, error) {
	selection := archive.Selection{Step: req.GetStep(), CID: idgen.CID(req.GetCid()), ExpectedRevision: req.ExpectedRevision}
	return execute(ctx, p.commands, &req.Id, req, archive.Skip{Selection: selection, Reason: req.GetReason()})
}

func (p *production) ListReviews(ctx context.Context, req *apiv1.ListReviewsRequest) (resp *apiv1.ListReviewsResponse, err error) {
	resp = new(apiv1.ListReviewsResponse)
	filter := dbproxy.QueueFilter[idgen.AID]{Step: flow.Review, From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.Waiting)}
	resp.NextPageToken, err = p.page(ctx, req, filter, func(row dbproxy.Queued[idgen.AID], found query.Counted) {
		review := &apiv1.PendingReview{Archive: found.OwnerView(found.Counts), QueuedAt: row.Since.Proto()}
		if found.LiveContent != nil {
			review.Live, review.ChangedFields = archive.ContentView(found.LiveContent), archive.Diff(found.LiveContent, found.Content)
		}
		// The largest archive fits a reply, but not two revisions of it. A client that refused this page could not get past it.
		if proto.Size(review) > maxReply-pageOverhead {
			review.Live.Parts, review.LivePartsOmitted = nil, true
		}
		resp.Reviews = append(resp.Reviews, review)
	})
	return resp, err
}

func (p *production) ListStuck(ctx context.Context, req *apiv1.ListStuckRequest) (*apiv1.ListHoldupsResponse, error) {
	age := cmp.Or(req.GetOlderThan(), durationpb.New(stuckAfter)).AsDuration()
	if age < 0 {
		return nil, fault.BadField("older_than", "must not be negative")
	}
	return p.holdups(ctx, req, dbproxy.QueueFilter[idgen.AID]{Step: req.GetStep(), From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.BackingOff), Before: eventlog.TimeOf(time.Now().Add(-age))})
}

func (p *production) ListFailed(ctx context.Context, req *apiv1.ListFailedRequest) (*apiv1.ListHoldupsResponse, error) {
	return p.holdups(ctx, req, dbproxy.QueueFilter[idgen.AID]{Step: req.GetStep(), From: flow.InQueue(flow.Failed), To: flow.InQueue(flow.Failed)})
}

func (p *production) holdups(ctx context.Context, req paged, filter dbproxy.QueueFilter[idgen.AID]) (resp *apiv1.ListHoldupsResponse, err error) {
	resp = new(apiv1.ListHoldupsResponse)
	resp.NextPageToken, err = p.page(ctx, req, filter, func(row dbproxy.Queued[idgen.AID], found query.Counted) {
		resp.Holdups = append(resp.Holdups, &apiv1.Holdup{
			Archive: found.OwnerView(found.Counts), Step: row.Step, Status: apiv1.StepStatus(row.Status), Tasks: row.Tasks, QueuedAt: row.Since.Proto(),
		})
	})
	return resp, err
}

type paged interface {
	GetPageSize() int32
	GetPageToken() string
}

// page calls each for a page of the queues, leaving out what has moved on since the index was read.
func (p *production) page(ctx context.Context, req paged, filter dbproxy.QueueFilter[idgen.AID], each func(dbproxy.Queued[idgen.AID], query.Counted)) (next string, err error) {
	const place = "%d.%d.%d.%s"
	var bad fault.Fields
	size := query.PageSize(&bad, req.GetPageSize(), queuePage, query.MaxPageSize)
	if after := &filter.After; req.GetPageToken() != "" {
		if _, err := fmt.Sscanf(req.GetPageToken(), place, &after.Since, &after.ID, &after.Status, &after.Step); err != nil || !flow.ValidName(after.Step) {
			bad.Add("page_token", damagedToken)
		}
	}
	if filter.Step != "" && !flow.ValidName(filter.Step) {
		bad.Add("step", flow.NameRule)
	}
	if err := bad.Err(); err != nil {
		return "", err
	}

	rows, err := p.stored.Oldest(ctx, filter, size+1)
	if err != nil {
		return "", err
	}
	aids := make([]idgen.AID, min(len(rows), size))
	for i := range aids {
		aids[i] = rows[i].ID
	}
	found, count, err := p.stored.GetPage(ctx, aids)
	if err != nil {
		return "", err
	}
	if count < len(rows) {
		last := rows[count-1]
		rows, next = rows[:count], fmt.Sprintf(place, last.Since, last.ID, last.Status, last.Step)
	}
	for _, row := range rows {
		for _, now := range found[row.ID].Queues() {
			if now.Step == row.Step && now.Status == row.Status {
				each(dbproxy.Queued[idgen.AID]{ID: row.ID, Queue: now}, found[row.ID])
			}
		}
	}
	return next, nil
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
