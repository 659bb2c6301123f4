package stats

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// scrape returns each gauge's value by its name and its label's value.
func scrape(t *testing.T, collector prometheus.Collector) map[string]float64 {
	t.Helper()
	registry, values := prometheus.NewPedanticRegistry(), map[string]float64{}
	registry.MustRegister(collector)
	families, err := registry.Gather()
	testenv.OK(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "gaojian_production_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetGauge().GetValue()
		}
	}
	return values
}

func TestTheBacklogIsMeasuredByStep(t *testing.T) {
	measure := func(t *testing.T, u sqldb.URL, servers ...sqldb.URL) {
		t.Helper()
		flows, err := flow.Parse([]byte(`flows:
  - {name: urgent, channels: [news], priority: 5, steps: [{name: scan, per: part}, {name: review, after: [scan]}]}
  - {name: usual, channels: [web], steps: [{name: scan, per: part}, {name: review, after: [scan]}]}`))
		testenv.OK(t, err)
		store := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1, Servers: servers})
		testenv.Equal(t, "an empty store's gauges", fmt.Sprint(scrape(t, BacklogMetrics(store))), "map[oldest_wait_seconds review:0 tasks_waiting review:0]")

		commands := command.New(store, command.WithFlows(flows))
		submit := func(channel string, asDraft bool) {
			testenv.OK(t, commands.Submit(t.Context(), creator, archive.Submit{MID: 7, Channel: channel, Input: video(30, 40), AsDraft: asDraft}).Err)
		}
		began := time.Now()
		submit("web", false)
		const headStart = 200 * time.Millisecond
		time.Sleep(headStart)
		for _, channel := range []string{"web", "web", "news", "app"} {
			submit(channel, false)
		}
		submit("web", true)

		got := scrape(t, BacklogMetrics(store))
		testenv.Equal(t, "the tasks at scan and at review", fmt.Sprint(got["tasks_waiting scan"], got["tasks_waiting review"]), "8 1")
		scan, review := got["oldest_wait_seconds scan"], got["oldest_wait_seconds review"]
		if scan < review+headStart.Seconds() || scan > time.Since(began).Seconds() {
			t.Errorf("the oldest have waited %v s at scan and %v s at review, and the test has run for %v", scan, review, time.Since(began))
		}
		testenv.Equal(t, "the tasks of one archive of each priority", waitingByStep(t.Context(), store, 1)["scan"].tasks, 4)
	}
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) { measure(t, u) })
	t.Run("vitess", func(t *testing.T) { measure(t, testenv.MySQL(t), ddltest.Vitess(t)) })
}

func TestOnlyRecentOpeningsThatWaitedForProductionAreInTheGauges(t *testing.T) {
	t.Parallel()
	l, now := newLedger(t), eventlog.TimeOf(time.Now())
	const day = 24 * time.Hour
	open := func(ago, took time.Duration, event *storedpb.Event, origin eventlog.Origin, scheduled bool) {
		now++ // Each opening has a time of its own.
		at := now.Add(-ago)
		event.FirstOpen, event.After = true, &storedpb.Facts{CreatedAt: int64(at.Add(-took)), PublishedAt: int64(at), Scheduled: scheduled}
		l.log(1, eventlog.Entry{Type: eventlog.TypeChange, Time: at, Origin: origin}, event)
	}
	approved := &storedpb.Event{Change: &storedpb.Event_Approved{Approved: new(storedpb.Approved)}}
	open(2*time.Hour, day, approved, eventlog.OriginAPI, false) // as a replay of the log meets it
	open(time.Minute, day, approved, eventlog.OriginImport, false)
	open(time.Minute, day, approved, eventlog.OriginTimer, true)
	open(time.Minute, day, &storedpb.Event{Change: &storedpb.Event_VisibilityChanged{VisibilityChanged: new(storedpb.VisibilityChanged)}}, eventlog.OriginAPI, false)
	l.report(nil)
	testenv.Equal(t, "the gauges", fmt.Sprint(scrape(t, l.model.Metrics())),
		"map[first_open_seconds 50:0 first_open_seconds 90:0 first_open_seconds 99:0 recent_opens:0]")

	for i := range time.Duration(10) {
		open(time.Minute, (10-i)*time.Second, approved, eventlog.OriginAPI, false)
	}
	l.report(nil)
	testenv.Equal(t, "the gauges", fmt.Sprint(scrape(t, l.model.Metrics())),
		"map[first_open_seconds 50:5 first_open_seconds 90:9 first_open_seconds 99:10 recent_opens:10]")
}

func TestAScheduledArchiveIsNoBacklog(t *testing.T) {
	t.Parallel()
	store := newLedger(t).store
	commands, later := command.New(store), video(30)
	later.PublishAt = eventlog.TimeOf(time.Now().Add(time.Hour))
	submitted := commands.Submit(t.Context(), creator, archive.Submit{MID: 7, Input: later})
	testenv.OK(t, submitted.Err)
	testenv.Equal(t, "reviews before the verdict", scrape(t, BacklogMetrics(store))["tasks_waiting review"], 1)
	do(t, commands, submitted.AID, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	testenv.Equal(t, "the gauges after it", fmt.Sprint(scrape(t, BacklogMetrics(store))), "map[oldest_wait_seconds review:0 tasks_waiting review:0]")
}
