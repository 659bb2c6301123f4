package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

const stuckAfter = time.Hour

func (p *production) ListStuck(ctx context.Context, req *apiv1.ListStuckRequest) (*apiv1.ListHoldupsResponse, error) {
	age := cmp.Or(req.GetOlderThan(), durationpb.New(stuckAfter)).AsDuration()
	if age < 0 {
		return nil, fault.BadField("older_than", "must not be negative")
	}
	return p.holdups(ctx, req, query.QueueFilter{
		Step: req.GetStep(), From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.BackingOff), Before: eventlog.TimeOf(time.Now().Add(-age)),
	})
}

func (p *production) ListFailed(ctx context.Context, req *apiv1.ListFailedRequest) (*apiv1.ListHoldupsResponse, error) {
	return p.holdups(ctx, req, query.QueueFilter{Step: req.GetStep(), From: flow.InQueue(flow.Failed), To: flow.InQueue(flow.Failed)})
}

func (p *production) holdups(ctx context.Context, req queueRequest, filter query.QueueFilter) (*apiv1.ListHoldupsResponse, error) {
	page, err := p.readQueue(ctx, req, filter)
	if err != nil {
		return nil, err
	}
	resp := &apiv1.ListHoldupsResponse{NextPageToken: page.next, TotalSize: page.total}
	for _, row := range page.rows {
		holdup := &apiv1.Holdup{
			Archive: row.OwnerView(row.Counts), Step: row.queue.Step, Status: apiv1.StepStatus(row.queue.Status), Tasks: row.queue.Tasks, QueuedAt: row.queue.Since.Proto(),
		}
		if row.queue.Status == flow.InQueue(flow.Failed) {
			if holdup.Reason, err = p.stored.FailureAt(ctx, row.Archive, row.queue.Step); err != nil {
				return nil, err
			}
		}
		resp.Holdups = append(resp.Holdups, holdup)
	}
	return resp, nil
}

// queueRequest asks for a page of the queues.
type queueRequest interface {
	GetPageSize() int32
	GetPageToken() string
	GetSkip() int32
	GetWithTotal() bool
}

type queueRows struct {
	rows  []queueRow
	next  string
	total int64
}

// queueRow is an archive, and where it waits.
type queueRow struct {
	query.Counted
	queue eventlog.Queue
}

// readQueue reads a page of the queues, leaving out what has moved on since the index was read.
func (p *production) readQueue(ctx context.Context, req queueRequest, filter query.QueueFilter) (page queueRows, err error) {
	var bad fault.Fields
	size, skip := query.PageSize(&bad, req.GetPageSize(), queuePage, query.MaxPageSize), query.Skip(&bad, req.GetSkip())
	after := parsePlace(&bad, "page_token", req.GetPageToken())
	if filter.Step != "" && !flow.ValidName(filter.Step) {
		bad.Add("step", flow.NameRule)
	}
	if err := bad.Err(); err != nil {
		return page, err
	}
	if req.GetWithTotal() {
		if page.total, err = p.stored.CountQueued(ctx, filter); err != nil {
			return page, err
		}
	}
	filter.After = after
	rows, err := p.stored.Oldest(ctx, filter, skip, size+1)
	if err != nil {
		return page, err
	}
	found, count, err := p.stored.GetPage(ctx, aidsOf(rows[:min(len(rows), size)]))
	if err != nil {
		return page, err
	}
	if count < len(rows) {
		page.next = placeOf(rows[count-1])
	}
	for _, row := range rows[:count] {
		for _, now := range found[row.ID].Queues() {
			if now.Step == row.Step && now.Status == row.Status {
				page.rows = append(page.rows, queueRow{Counted: found[row.ID], queue: now})
			}
		}
	}
	return page, nil
}

func aidsOf(rows []query.Queued) []idgen.AID {
	aids := make([]idgen.AID, len(rows))
	for i, row := range rows {
		aids[i] = row.ID
	}
	return aids
}

// placeFormat spells a row's place in the order of the queues.
const placeFormat = "%d.%d.%d.%s"

func placeOf(row query.Queued) string {
	return fmt.Sprintf(placeFormat, row.Since, row.ID, row.Status, row.Step)
}

// parsePlace reads a field of a request. If that is empty, the place is before all rows.
func parsePlace(bad *fault.Fields, field, place string) (row query.Queued) {
	if place == "" {
		return row
	}
	if _, err := fmt.Sscanf(place, placeFormat, &row.Since, &row.ID, &row.Status, &row.Step); err != nil || !flow.ValidName(row.Step) {
		bad.Add(field, damagedToken)
	}
	return row
}
