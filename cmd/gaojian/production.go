package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type ProductionCommands struct {
	Worker     workerCmd     `cmd:"" help:"Run a program for each task of a step."`
	Production productionCmd `cmd:"" help:"Watch and steer the way from submit to open."`
}

type productionCmd struct {
	Timeline timelineCmd `cmd:"" help:"Show an archive's steps, with their waits, work and outcomes."`
	Reviews  reviewsCmd  `cmd:"" help:"List what awaits a verdict, oldest first."`
	Backlog  backlogCmd  `cmd:"" help:"Count what is at each step."`
	Stuck    stuckCmd    `cmd:"" help:"List the archives that have been in a step for long."`
	Failed   failedCmd   `cmd:"" help:"List the archives that a step has failed."`
	Slowest  slowestCmd  `cmd:"" help:"List the archives that took longest to first open."`
	Stats    statsCmd    `cmd:"" help:"Show the time to first open, and each step's work."`
	Retry    retryCmd    `cmd:"" help:"Give an archive's failed or stuck tasks fresh attempts."`
	Skip     skipCmd     `cmd:"" help:"Let an archive go on without a step."`
}

// enquiry is the flags of every command that asks about production.
type enquiry struct {
	remote
	output
}

// productionCall is a method of the production service, as a method expression gives it.
type productionCall[Request, Reply any] func(apiv1.ProductionServiceClient, context.Context, Request, ...grpc.CallOption) (Reply, error)

// enquire makes a call, and prints its reply as JSON or through show.
func enquire[Request any, Reply proto.Message](e *env, q enquiry, call productionCall[Request, Reply], req Request, show func(table, Reply)) error {
	return q.asAdmin(e, func(conn *grpc.ClientConn) error {
		reply, err := call(apiv1.NewProductionServiceClient(conn), e, req)
		if err != nil {
			return err
		}
		if q.JSON {
			return e.printJSON(reply)
		}
		t := e.table()
		show(t, reply)
		if page, ok := proto.Message(reply).(interface{ GetNextPageToken() string }); ok && page.GetNextPageToken() != "" {
			defer fmt.Fprintln(e.stderr, "There are more: add --page-token", page.GetNextPageToken())
		}
		return t.Flush()
	})
}

type paging struct {
	PageSize  int32  `help:"How many to list."`
	PageToken string `help:"Where an earlier page ended."`
}

func lengthOf(d *durationpb.Duration) string {
	if d == nil {
		return "-"
	}
	return d.AsDuration().Round(time.Millisecond).String()
}

type timelineCmd struct {
	enquiry
	paging
	ID string `arg:"" help:"An aid or a bvid."`
}

func (c *timelineCmd) Run(e *env) error {
	req := &apiv1.GetTimelineRequest{Id: c.ID, PageSize: c.PageSize, PageToken: c.PageToken}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.GetTimeline, req, func(t table, timeline *apiv1.Timeline) {
		t.row("REVISION", "STEP", "CID", "OUTCOME", "QUEUED", "WAIT", "WORK", "ATTEMPTS", "LAST BY", "REASON")
		for _, s := range timeline.GetSteps() {
			lastBy := "-"
			if attempts := s.GetAttempts(); len(attempts) > 0 {
				lastBy = attempts[len(attempts)-1].GetActor()
			}
			t.row(s.GetRevision(), s.GetStep(), s.GetCid(), stepWord(s.GetOutcome()), localTime(s.GetQueuedAt()),
				lengthOf(s.GetWait()), lengthOf(s.GetWork()), len(s.GetAttempts())+int(s.GetEarlierAttempts()), lastBy, s.GetReason())
		}
	})
}

type reviewsCmd struct {
	enquiry
	paging
}

func (c *reviewsCmd) Run(e *env) error {
	req := &apiv1.ListReviewsRequest{PageSize: c.PageSize, PageToken: c.PageToken}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.ListReviews, req, func(t table, page *apiv1.ListReviewsResponse) {
		t.row("ARCHIVE", "REVISION", "QUEUED", "CHANGED", "TITLE")
		for _, r := range page.GetReviews() {
			changed := "new"
			if r.GetLive() != nil {
				changed = strings.Join(r.GetChangedFields(), ",")
			}
			t.row(r.GetArchive().GetBvid(), r.GetArchive().GetRevision(), localTime(r.GetQueuedAt()), changed, r.GetArchive().GetTitle())
		}
	})
}

func stepWord(status apiv1.StepStatus) string { return strings.TrimPrefix(word(status), "status ") }

type backlogCmd struct{ enquiry }

func (c *backlogCmd) Run(e *env) error {
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.GetBacklog, new(apiv1.GetBacklogRequest), func(t table, backlog *apiv1.Backlog) {
		t.row("STEP", "STATUS", "ARCHIVES", "TASKS", "OLDEST")
		for _, s := range backlog.GetSteps() {
			t.row(s.GetStep(), stepWord(s.GetStatus()), s.GetArchives(), s.GetTasks(), localTime(s.GetOldestQueuedAt()))
		}
	})
}

type failedCmd struct {
	enquiry
	paging
	Step string `placeholder:"NAME" help:"Only this step."`
}

func (c *failedCmd) Run(e *env) error {
	req := &apiv1.ListFailedRequest{Step: c.Step, PageSize: c.PageSize, PageToken: c.PageToken}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.ListFailed, req, showHoldups)
}

type stuckCmd struct {
	failedCmd
	OlderThan time.Duration `default:"1h" help:"How long ago the step must have been queued."`
}

func (c *stuckCmd) Run(e *env) error {
	req := &apiv1.ListStuckRequest{Step: c.Step, OlderThan: durationpb.New(c.OlderThan), PageSize: c.PageSize, PageToken: c.PageToken}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.ListStuck, req, showHoldups)
}

func showHoldups(t table, page *apiv1.ListHoldupsResponse) {
	t.row("ARCHIVE", "STEP", "STATUS", "TASKS", "QUEUED", "TITLE", "FAILURE")
	for _, h := range page.GetHoldups() {
		a := h.GetArchive()
		t.row(a.GetBvid(), h.GetStep(), stepWord(h.GetStatus()), h.GetTasks(), localTime(h.GetQueuedAt()), a.GetTitle(), a.GetFailure().GetReason())
	}
}

type periodFlags struct {
	FirstDay string  `placeholder:"DATE" help:"Such as 2030-01-31. By default, 29 days before the last."`
	LastDay  string  `placeholder:"DATE" help:"Today by default."`
	Timezone string  `placeholder:"ZONE" help:"Where days begin, such as Asia/Shanghai; UTC by default."`
	Channel  *string `help:"Only submits through this channel."`
	Category *int32  `name:"category-id" help:"Only submits in this category."`
}

func (p periodFlags) period() *apiv1.Period {
	return &apiv1.Period{FirstDay: p.FirstDay, LastDay: p.LastDay, TimeZone: p.Timezone, Channel: p.Channel, CategoryId: p.Category}
}

type slowestCmd struct {
	enquiry
	periodFlags
	paging
}

func (c *slowestCmd) Run(e *env) error {
	req := &apiv1.ListSlowestRequest{Period: c.period(), PageSize: c.PageSize, PageToken: c.PageToken}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.ListSlowest, req, func(t table, slowest *apiv1.ListSlowestResponse) {
		t.row("ARCHIVE", "TOOK", "OPENED", "TITLE")
		for _, s := range slowest.GetArchives() {
			t.row(s.GetArchive().GetBvid(), lengthOf(s.GetTimeToFirstOpen()), localTime(s.GetArchive().GetPublishedAt()), s.GetArchive().GetTitle())
		}
	})
}

type statsCmd struct {
	enquiry
	periodFlags
}

func (c *statsCmd) Run(e *env) error {
	req := &apiv1.GetStatisticsRequest{Period: c.period()}
	return enquire(e, c.enquiry, apiv1.ProductionServiceClient.GetStatistics, req, func(t table, s *apiv1.Statistics) {
		row := func(day, channel, category string, o *apiv1.Openings) {
			t.row(day, channel, category, o.GetSubmits(), o.GetOpens(), o.GetMeasured(),
				lengthOf(o.GetP50()), lengthOf(o.GetP90()), lengthOf(o.GetP95()), lengthOf(o.GetP99()))
		}
		t.row("DAY", "CHANNEL", "CATEGORY", "SUBMITS", "OPENS", "MEASURED", "P50", "P90", "P95", "P99")
		for _, o := range s.GetGroups() {
			row(o.GetDay(), o.GetChannel(), fmt.Sprint(o.GetCategoryId()), o)
		}
		row("total", "", "", s.GetTotal())
		if len(s.GetStepDays()) > 0 {
			t.row()
			t.row("DAY", "STEP", "PASSED", "FAILED", "VIDEO", "VIDEO S/S", "VIDEO S/S OF WORK")
		}
		for _, w := range s.GetStepDays() {
			t.row(w.GetDay(), w.GetStep(), w.GetPassed(), w.GetFailed(), time.Duration(w.GetVideoSeconds())*time.Second,
				fmt.Sprintf("%.3f", w.GetVideoSecondsPerSecond()), fmt.Sprintf("%.3f", w.GetVideoSecondsPerWorkSecond()))
		}
	})
}

// steering is a mutation of some of an archive's tasks.
type steering struct {
	target
	CID int64 `name:"cid" help:"Only this part."`
}

func steer[Request any](e *env, m mutation, call productionCall[Request, *apiv1.ArchiveChange], req Request) error {
	return enquire(e, enquiry{m.remote, m.output}, call, req, func(t table, change *apiv1.ArchiveChange) {
		t.row(change.GetArchive().GetBvid(), word(change.GetArchive().GetState()))
	})
}

type retryCmd struct {
	steering
	Step string `placeholder:"NAME" help:"The step, whose back-offs and leases are cut short too. By default, every failed one."`
}

func (c *retryCmd) Run(e *env) error {
	return steer(e, c.mutation, apiv1.ProductionServiceClient.RetryStep, &apiv1.RetryStepRequest{Id: c.ID, RequestId: c.RequestID, Step: c.Step, Cid: c.CID})
}

type skipCmd struct {
	steering
	Step   string `required:"" placeholder:"NAME" help:"The step."`
	Reason string `help:"What the timeline will say."`
}

func (c *skipCmd) Run(e *env) error {
	req := &apiv1.SkipStepRequest{Id: c.ID, RequestId: c.RequestID, Step: c.Step, Cid: c.CID, Reason: c.Reason}
	return steer(e, c.mutation, apiv1.ProductionServiceClient.SkipStep, req)
}
