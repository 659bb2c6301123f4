package stats

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	scrapeTimeout = 3 * time.Second
	// Anyone may scrape the metrics, so scrapes share a reading for this long.
	scrapeReuse = 5 * time.Second

	// mostWaiting is how many archives a scrape counts at each step and priority of a shard.
	mostWaiting = 5000
	// recentWindow and mostRecent bound the openings that a scrape ranks.
	recentWindow = time.Hour
	mostRecent   = 10_000
)

var (
	tasksWaiting = prometheus.NewDesc("gaojian_production_tasks_waiting",
		"Tasks of the whole store that wait for a worker or a reviewer. A very long queue is counted only in part.", []string{"step"}, nil)
	oldestWait = prometheus.NewDesc("gaojian_production_oldest_wait_seconds",
		"How long ago the oldest of the waiting tasks was queued.", []string{"step"}, nil)
	recentOpens = prometheus.NewDesc("gaojian_production_recent_opens",
		"The whole store's first openings in the last hour that waited only for production; at most the latest 10,000.", nil, nil)
	firstOpen = prometheus.NewDesc("gaojian_production_first_open_seconds",
		"Time from submit to first open among the recent openings, or 0 if there were none.", []string{"percentile"}, nil)
)

// gauges is a prometheus.Collector whose scrapes share a reading.
type gauges struct {
	descs []*prometheus.Desc
	read  func(context.Context) []prometheus.Metric

	mu      sync.Mutex
	scraped time.Time
	last    []prometheus.Metric
}

func (g *gauges) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range g.descs {
		to <- desc
	}
}

func (g *gauges) Collect(to chan<- prometheus.Metric) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.scraped) > scrapeReuse {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		g.last, g.scraped = g.read(ctx), time.Now()
	}
	for _, metric := range g.last {
		to <- metric
	}
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// BacklogMetrics returns the gauges of what waits at each step. They are read from the shards' queues.
func BacklogMetrics(store *dbproxy.Store) prometheus.Collector {
	return &gauges{descs: []*prometheus.Desc{tasksWaiting, oldestWait}, read: func(ctx context.Context) (metrics []prometheus.Metric) {
		for step, w := range waitingByStep(ctx, store, mostWaiting) {
			metrics = append(metrics, gauge(tasksWaiting, float64(w.tasks), step), gauge(oldestWait, w.longest.Seconds(), step))
		}
		return metrics
	}}
}

type waiting struct {
	tasks   int64
	longest time.Duration
}

// waitingByStep has the review, which every flow has, and each other step at which something waits.
func waitingByStep(ctx context.Context, store *dbproxy.Store, limit int) map[string]waiting {
	var mu sync.Mutex
	steps := map[string]waiting{flow.Review: {}}
	// A shard that is down has its own alert, and must not hide the backlog of the others.
	_ = store.OnEach(func(shard *dbproxy.Shard) error {
		backlogs, now, err := command.Archives(shard).BacklogsUpTo(ctx, flow.InQueue(flow.Waiting), limit)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, b := range backlogs {
			sum := steps[b.Step]
			steps[b.Step] = waiting{tasks: sum.tasks + b.Tasks, longest: max(sum.longest, now.Std().Sub(b.Oldest.Std()))}
		}
		return nil
	})
	return steps
}

// Metrics returns the gauges of the time to first open. They go by when each archive
// opened, and not by when that was counted, so refilling the file does not move them.
func (m *Model) Metrics() prometheus.Collector {
	return &gauges{descs: []*prometheus.Desc{recentOpens, firstOpen}, read: func(ctx context.Context) []prometheus.Metric {
		took, err := m.recent(ctx, eventlog.TimeOf(time.Now()))
		if err != nil {
			return nil // The follower's metrics show a file that cannot be read.
		}
		metrics := []prometheus.Metric{gauge(recentOpens, float64(len(took)))}
		for _, percent := range []int{50, 90, 99} {
			seconds := 0.0
			if len(took) > 0 {
				seconds = durationOf(percentile(took, percent)).AsDuration().Seconds()
			}
			metrics = append(metrics, gauge(firstOpen, seconds, strconv.Itoa(percent)))
		}
		return metrics
	}}
}

// recent returns, sorted, the time to first open of the latest openings that waited only for production.
func (m *Model) recent(ctx context.Context, now eventlog.Time) (took []eventlog.Time, err error) {
	err = m.db.Read(ctx, sqldb.Select(sqldb.Append(&took),
		"SELECT took FROM opens WHERE time >= ? AND NOT scheduled AND NOT withheld ORDER BY time DESC LIMIT ?", now.Add(-recentWindow), mostRecent))
	slices.Sort(took)
	return took, err
}
