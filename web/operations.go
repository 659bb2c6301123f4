package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

const (
	panelPatience = 5 * time.Second
	shownHoldups  = 5
	shownJobs     = 10
)

var periods = []int{7, 30, 90}

// panel is one call's part of the page. It fails alone, since the page is wanted most when something is down.
type panel[Reply any] struct {
	Reply *Reply
	Error string
}

func fill[Request, Reply any](v *visit, calls *sync.WaitGroup, p *panel[Reply], call rpc.Method[*Request, *Reply], req *Request) {
	calls.Go(func() {
		ctx, cancel := context.WithTimeout(v.ctx, panelPatience)
		defer cancel()
		var err error
		if p.Reply, err = call(ctx, req); err != nil {
			p.Reply, p.Error = new(Reply), v.explain(err)
		}
	})
}

type operationsPage struct {
	Days          int
	Periods       []int
	Admin         bool
	Charts        []chart
	Statistics    panel[apiv1.Statistics]
	Backlog       panel[apiv1.Backlog]
	Failed, Stuck panel[apiv1.ListHoldupsResponse]
	Status        panel[apiv1.GetStatusResponse]
	Groups        panel[apiv1.ListGroupsResponse]
	Shards        panel[apiv1.ListShardsResponse]
	Jobs          panel[apiv1.ListJobsResponse]
}

func (s *site) operations(v *visit) error {
	if !v.User.Staff() {
		return errWrongRole
	}
	p := &operationsPage{Periods: periods, Admin: v.User.Role == auth.Admin}
	if p.Days, _ = strconv.Atoi(v.value("days")); !slices.Contains(periods, p.Days) {
		p.Days = periods[0]
	}
	period := &apiv1.Period{FirstDay: time.Now().In(v.Zone).AddDate(0, 0, 1-p.Days).Format(time.DateOnly), TimeZone: v.Zone.String()}

	var calls sync.WaitGroup
	fill(v, &calls, &p.Statistics, s.production.GetStatistics, &apiv1.GetStatisticsRequest{Period: period})
	fill(v, &calls, &p.Backlog, s.production.GetBacklog, &apiv1.GetBacklogRequest{})
	fill(v, &calls, &p.Failed, s.production.ListFailed, &apiv1.ListFailedRequest{PageSize: shownHoldups, WithTotal: true})
	fill(v, &calls, &p.Stuck, s.production.ListStuck, &apiv1.ListStuckRequest{PageSize: shownHoldups, WithTotal: true})
	if p.Admin {
		fill(v, &calls, &p.Status, apiv1.NewReadModelServiceClient(s.Conn).GetStatus, &apiv1.GetStatusRequest{})
		fill(v, &calls, &p.Groups, apiv1.NewTopicServiceClient(s.Conn).ListGroups, &apiv1.ListGroupsRequest{})
		fill(v, &calls, &p.Shards, apiv1.NewShardServiceClient(s.Conn).ListShards, &apiv1.ListShardsRequest{})
		fill(v, &calls, &p.Jobs, apiv1.NewJobServiceClient(s.Conn).ListJobs, &apiv1.ListJobsRequest{})
	}
	calls.Wait()
	p.Charts = v.charts(p.Statistics.Reply.GetDays())
	return v.render(http.StatusOK, "operations", p)
}

func (l *locale) charts(days []*apiv1.Openings) []chart {
	if len(days) == 0 {
		return nil
	}
	var names []string
	submits, opens := series{name: l.t("Submits")}, series{name: l.t("First opens")}
	creators := series{name: l.t("Creators who submitted")}
	median, slow := series{name: l.t("Median")}, series{name: l.t("95th percentile")}
	for _, day := range days {
		names = append(names, day.GetDay())
		submits.values, opens.values = append(submits.values, float64(day.GetSubmits())), append(opens.values, float64(day.GetOpens()))
		creators.values = append(creators.values, float64(day.GetCreators()))
		p50, p95 := float64(day.GetP50().AsDuration()), float64(day.GetP95().AsDuration())
		if day.GetMeasured() == 0 {
			p50, p95 = noData, noData
		}
		median.values, slow.values = append(median.values, p50), append(slow.values, p95)
	}
	unit := time.Millisecond
	for _, larger := range []time.Duration{time.Second, time.Minute, time.Hour} {
		if highestOf(slow) >= float64(2*larger) {
			unit = larger
		}
	}
	counts := scale{unit: 1, brief: func(n float64) string { return l.count(int64(n)) }, exact: humanize.Commaf}
	span := func(d float64) string { return l.span(time.Duration(d)) }
	return []chart{
		newChart(l.t("Submits and opens"), names, counts, submits, opens),
		newChart(l.t("Time to first open"), names, scale{unit: float64(unit), brief: span, exact: span}, median, slow),
		newChart(l.t("Active creators"), names, counts, creators),
	}
}

// gauge is a row with a bar.
type gauge[T any] struct {
	Of  T
	Bar percent
}

func gauges[T any](rows []T, size func(T) int64) (all []gauge[T]) {
	var most int64
	for _, row := range rows {
		most = max(most, size(row))
	}
	for _, row := range rows {
		all = append(all, gauge[T]{Of: row, Bar: share(size(row), most)})
	}
	return all
}

// Steps returns what waits at each step.
func (p *operationsPage) Steps() []gauge[*apiv1.StepBacklog] {
	return gauges(p.Backlog.Reply.GetSteps(), (*apiv1.StepBacklog).GetTasks)
}

// Lengths returns the first openings by the video's length.
func (p *operationsPage) Lengths() []gauge[*apiv1.LengthBand] {
	return gauges(p.Statistics.Reply.GetLengths(), (*apiv1.LengthBand).GetOpens)
}

// Band spells a range of lengths.
func (l *locale) Band(b *apiv1.LengthBand) string {
	switch {
	case b.GetMinSeconds() == 0:
		return l.t("Unknown")
	case b.MaxSeconds == nil:
		return l.t("%s or more", clock(int32(b.GetMinSeconds())))
	default:
		return clock(int32(b.GetMinSeconds())) + "–" + clock(int32(b.GetMaxSeconds()))
	}
}

// Subscribers returns each group's lag.
func (p *operationsPage) Subscribers() []gauge[*apiv1.Group] {
	return gauges(p.Groups.Reply.GetGroups(), (*apiv1.Group).GetLag)
}

// follower is how far one reader of the logs is behind all shards.
type follower struct {
	Name, Problem string
	Entries       int64
	Age           time.Duration
	Unknown       bool
}

// Followers returns the projectors' lag.
func (p *operationsPage) Followers() []gauge[*follower] {
	var all []*follower
	for _, lag := range p.Status.Reply.GetLags() {
		i := slices.IndexFunc(all, func(f *follower) bool { return f.Name == lag.GetFollower() })
		if i < 0 {
			i, all = len(all), append(all, &follower{Name: lag.GetFollower()})
		}
		f := all[i]
		f.Entries, f.Age = f.Entries+lag.GetEntries(), max(f.Age, lag.GetAge().AsDuration())
		f.Problem, f.Unknown = cmp.Or(f.Problem, lag.GetProblem()), f.Unknown || lag.Entries == nil
	}
	return gauges(all, func(f *follower) int64 { return f.Entries })
}

// RecentJobs returns every active job, and then the latest of the others.
func (p *operationsPage) RecentJobs() []*apiv1.Job {
	var active, ended []*apiv1.Job
	for _, job := range p.Jobs.Reply.GetJobs() {
		if job.GetStatus() < apiv1.JobStatus_JOB_STATUS_DONE {
			active = append(active, job)
		} else {
			ended = append(ended, job)
		}
	}
	slices.SortFunc(ended, func(a, b *apiv1.Job) int { return b.GetUpdatedAt().AsTime().Compare(a.GetUpdatedAt().AsTime()) })
	return append(active, ended[:min(len(ended), shownJobs)]...)
}
