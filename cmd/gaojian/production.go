package main

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type productionCmd struct {
	Timeline timelineCmd `cmd:"" help:"Show an archive's steps, with their waits, work and outcomes."`
	Reviews  reviewsCmd  `cmd:"" help:"List what awaits a verdict, oldest first."`
	Backlog  backlogCmd  `cmd:"" help:"Count what is at each step."`
	Stuck    stuckCmd    `cmd:"" help:"List the archives that have been in a step for long."`
	Failed   failedCmd   `cmd:"" help:"List the archives that a step has failed."`
	Slowest  slowestCmd  `cmd:"" help:"List the archives that took longest to first open."`
	Stats    statsCmd    `cmd:"" help:"Show submits, active creators, the time to first open, and each step's work."`
	Retry    retryCmd    `cmd:"" help:"Give an archive's failed or stuck tasks fresh attempts."`
	Skip     skipCmd     `cmd:"" help:"Let an archive go on without a step."`
}

type paging struct {
	PageSize  int32  `help:"How many to list."`
	PageToken string `help:"Where an earlier page ended."`
}

type timelineCmd struct {
	remoteReport
	paging
	ID string `arg:"" help:"An aid or a bvid."`
}

func (c *timelineCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.GetTimelineRequest{Id: c.ID, PageSize: c.PageSize, PageToken: c.PageToken}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).GetTimeline, req, func(p *printer, timeline *apiv1.Timeline) {
		p.row("REVISION", "STEP", "CID", "OUTCOME", "QUEUED", "WAIT", "WORK", "ATTEMPTS", "LAST BY", "REASON")
		for _, s := range timeline.GetSteps() {
			lastBy := "-"
			if attempts := s.GetAttempts(); len(attempts) > 0 {
				lastBy = attempts[len(attempts)-1].GetActor()
			}
			p.row(s.GetRevision(), s.GetStep(), s.GetCid(), stepWord(s.GetOutcome()), localTime(s.GetQueuedAt()),
				lengthOf(s.GetWait()), lengthOf(s.GetWork()), len(s.GetAttempts())+int(s.GetEarlierAttempts()), lastBy, s.GetReason())
		}
	})
}

type reviewsCmd struct {
	remoteReport
	paging
}

func (c *reviewsCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ListReviewsRequest{PageSize: c.PageSize, PageToken: c.PageToken}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).ListReviews, req, func(p *printer, page *apiv1.ListReviewsResponse) {
		p.row("ARCHIVE", "REVISION", "QUEUED", "CHANGED", "TITLE")
		for _, r := range page.GetReviews() {
			changed := "new"
			if r.GetLive() != nil {
				changed = strings.Join(r.GetChangedFields(), ",")
			}
			p.row(r.GetArchive().GetBvid(), r.GetArchive().GetRevision(), localTime(r.GetQueuedAt()), changed, r.GetArchive().GetTitle())
		}
	})
}

func stepWord(status apiv1.StepStatus) string { return strings.TrimPrefix(word(status), "status ") }

type backlogCmd struct{ remoteReport }

func (c *backlogCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).GetBacklog, new(apiv1.GetBacklogRequest), func(p *printer, backlog *apiv1.Backlog) {
		p.row("STEP", "STATUS", "ARCHIVES", "TASKS", "OLDEST")
		for _, s := range backlog.GetSteps() {
			p.row(s.GetStep(), stepWord(s.GetStatus()), s.GetArchives(), s.GetTasks(), localTime(s.GetOldestQueuedAt()))
		}
	})
}

type failedCmd struct {
	remoteReport
	paging
	Step string `placeholder:"NAME" help:"Only this step."`
}

func (c *failedCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ListFailedRequest{Step: c.Step, PageSize: c.PageSize, PageToken: c.PageToken}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).ListFailed, req, printHoldups)
}

type stuckCmd struct {
	failedCmd
	OlderThan time.Duration `default:"1h" help:"How long ago the step must have been queued."`
}

func (c *stuckCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ListStuckRequest{Step: c.Step, OlderThan: durationpb.New(c.OlderThan), PageSize: c.PageSize, PageToken: c.PageToken}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).ListStuck, req, printHoldups)
}

func printHoldups(p *printer, page *apiv1.ListHoldupsResponse) {
	p.row("ARCHIVE", "STEP", "STATUS", "TASKS", "QUEUED", "TITLE", "FAILURE")
	for _, h := range page.GetHoldups() {
		a := h.GetArchive()
		p.row(a.GetBvid(), h.GetStep(), stepWord(h.GetStatus()), h.GetTasks(), localTime(h.GetQueuedAt()), a.GetTitle(), a.GetFailure().GetReason())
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
	remoteReport
	periodFlags
	paging
}

func (c *slowestCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ListSlowestRequest{Period: c.period(), PageSize: c.PageSize, PageToken: c.PageToken}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).ListSlowest, req, func(p *printer, slowest *apiv1.ListSlowestResponse) {
		p.row("ARCHIVE", "TOOK", "OPENED", "TITLE")
		for _, s := range slowest.GetArchives() {
			p.row(s.GetArchive().GetBvid(), lengthOf(s.GetTimeToFirstOpen()), localTime(s.GetArchive().GetPublishedAt()), s.GetArchive().GetTitle())
		}
	})
}

type statsCmd struct {
	remoteReport
	periodFlags
}

func (c *statsCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.GetStatisticsRequest{Period: c.period()}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).GetStatistics, req, func(p *printer, s *apiv1.Statistics) {
		row := func(day, channel, category string, o *apiv1.Openings) {
			p.row(day, channel, category, o.GetSubmits(), o.GetCreators(), o.GetOpens(), o.GetMeasured(),
				lengthOf(o.GetP50()), lengthOf(o.GetP90()), lengthOf(o.GetP95()), lengthOf(o.GetP99()))
		}
		p.row("DAY", "CHANNEL", "CATEGORY", "SUBMITS", "CREATORS", "OPENS", "MEASURED", "P50", "P90", "P95", "P99")
		for _, o := range s.GetGroups() {
			row(o.GetDay(), o.GetChannel(), fmt.Sprint(o.GetCategoryId()), o)
		}
		row("total", "", "", s.GetTotal())
		printActiveCreators(p, s)
		printLengths(p, s)
		if len(s.GetStepDays()) > 0 {
			p.row()
			p.row("DAY", "STEP", "PASSED", "FAILED", "VIDEO", "VIDEO S/S", "VIDEO S/S OF WORK")
		}
		for _, w := range s.GetStepDays() {
			p.row(w.GetDay(), w.GetStep(), w.GetPassed(), w.GetFailed(), time.Duration(w.GetVideoSeconds())*time.Second,
				fmt.Sprintf("%.3f", w.GetVideoSecondsPerSecond()), fmt.Sprintf("%.3f", w.GetVideoSecondsPerWorkSecond()))
		}
	})
}

// printActiveCreators shows whole days. One creator can be in several groups, so those do not add up to them.
func printActiveCreators(p *printer, s *apiv1.Statistics) {
	if s.GetTotal().GetCreators() == 0 {
		return
	}
	p.row()
	p.row("DAY", "ACTIVE CREATORS")
	for _, day := range s.GetDays() {
		if day.GetCreators() > 0 {
			p.row(day.GetDay(), day.GetCreators())
		}
	}
}

func printLengths(p *printer, s *apiv1.Statistics) {
	if s.GetTotal().GetOpens() == 0 {
		return
	}
	p.row()
	p.row("LENGTH", "OPENS", "MEASURED", "P50", "P90", "P95", "P99")
	for _, b := range s.GetLengths() {
		p.row(bandName(b), b.GetOpens(), b.GetMeasured(), lengthOf(b.GetP50()), lengthOf(b.GetP90()), lengthOf(b.GetP95()), lengthOf(b.GetP99()))
	}
}

func bandName(b *apiv1.LengthBand) string {
	from, below := b.GetMinSeconds()/60, (b.GetMaxSeconds()+1)/60
	switch {
	case b.GetMinSeconds() == 0:
		return "unknown"
	case b.MaxSeconds == nil:
		return fmt.Sprintf("%d min or more", from)
	case from == 0:
		return fmt.Sprintf("under %d min", below)
	}
	return fmt.Sprintf("%d to %d min", from, below)
}

// steering is a mutation of some of an archive's tasks.
type steering struct {
	target
	CID int64 `name:"cid" help:"Only this part."`
}

func printSteered(p *printer, change *apiv1.ArchiveChange) {
	p.row(change.GetArchive().GetBvid(), word(change.GetArchive().GetState()))
}

type retryCmd struct {
	steering
	Step string `placeholder:"NAME" help:"The step, whose back-offs and leases are cut short too. By default, every failed one."`
}

func (c *retryCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.RetryStepRequest{Id: c.ID, RequestId: c.RequestID, Step: c.Step, Cid: c.CID}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).RetryStep, req, printSteered)
}

type skipCmd struct {
	steering
	Step   string `required:"" placeholder:"NAME" help:"The step."`
	Reason string `help:"What the timeline will say."`
}

func (c *skipCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.SkipStepRequest{Id: c.ID, RequestId: c.RequestID, Step: c.Step, Cid: c.CID, Reason: c.Reason}
	return ask(e, c.output, apiv1.NewProductionServiceClient(conn).SkipStep, req, printSteered)
}
