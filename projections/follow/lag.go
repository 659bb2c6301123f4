package follow

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

const measureTimeout = 3 * time.Second

// Lag is how far one follower is behind one shard.
type Lag struct {
	Follower string
	Shard    idgen.Shard
	Known    bool // whether Entries and Age could be measured
	Entries  int64
	Age      time.Duration // of the oldest entry that it has not read
	Problem  error
}

// Monitor measures the lag of followers, for operators and as a prometheus.Collector.
type Monitor struct {
	store     *dbproxy.Store
	followers []*Follower

	mu      sync.Mutex // makes scrapes share a measurement, since anyone may ask for one
	scraped time.Time
	lags    []Lag
}

// NewMonitor returns a monitor with no followers.
func NewMonitor(store *dbproxy.Store) *Monitor { return &Monitor{store: store} }

// Add adds a follower. Call it before the monitor is used.
func (m *Monitor) Add(follower *Follower) { m.followers = append(m.followers, follower) }

// Measure returns the lag of each follower on each shard.
func (m *Monitor) Measure(ctx context.Context) []Lag {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	shards := m.store.Shards()
	lags := make([]Lag, len(m.followers)*len(shards))
	var measuring sync.WaitGroup
	for i := range lags {
		measuring.Go(func() { lags[i] = m.followers[i/len(shards)].measure(ctx, shards[i%len(shards)]) })
	}
	measuring.Wait()
	return lags
}

// Eras returns the era of each shard that has lost history.
func (m *Monitor) Eras() map[idgen.Shard]eventlog.Era {
	eras := map[idgen.Shard]eventlog.Era{}
	for _, shard := range m.store.Shards() {
		if era := shard.Era(); era > 0 {
			eras[shard.Number()] = era
		}
	}
	return eras
}

// TooOld is an alarm.Probe that fails while some shard needs a newer program, which stops all of its followers on this instance.
func (m *Monitor) TooOld(ctx context.Context) error {
	return m.store.OnEach(func(shard *dbproxy.Shard) error {
		if _, err := shard.Head(ctx); errors.Is(err, dbproxy.ErrProgramTooOld) {
			return fmt.Errorf("this instance has stopped following and serving shard %d: %w", shard.Number(), err)
		}
		return nil
	})
}

func (f *Follower) measure(ctx context.Context, shard *dbproxy.Shard) Lag {
	at, problem := f.Reached(ctx, shard.Number())
	// When a model is down, Reached and the handler fail with the same text, which is shown only once.
	if failure := f.failure(shard.Number()); fmt.Sprint(failure) != fmt.Sprint(problem) {
		problem = errors.Join(problem, failure)
	}
	lag := Lag{Follower: f.Name, Shard: shard.Number(), Problem: problem}
	if at == nil {
		return lag
	}
	unread, head, err := ReadLog(ctx, shard, *at, 1)
	if err != nil {
		lag.Problem = err
		return lag
	}
	lag.Known = true
	if len(unread.Entries) > 0 {
		lag.Entries = int64(head.Position - at.Position)
		lag.Age = max(head.Now.Std().Sub(unread.Entries[0].Time.Std()), 0)
	}
	return lag
}

var (
	lagLabels  = []string{"follower", "shard"}
	lagEntries = prometheus.NewDesc("gaojian_follower_lag_entries", "Log entries that a follower has yet to read.", lagLabels, nil)
	lagSeconds = prometheus.NewDesc("gaojian_follower_lag_seconds", "The age of the oldest log entry that a follower has yet to read.", lagLabels, nil)
	lagHealthy = prometheus.NewDesc("gaojian_follower_healthy", "1 unless a follower is failing or filling.", lagLabels, nil)

	shardEra    = prometheus.NewDesc("gaojian_shard_era", "The shard's era, which rises when it loses history.", []string{"shard"}, nil)
	shardLosses = prometheus.NewDesc("gaojian_shard_losses_total", "Eras that this instance began on finding that the shard had lost history.", []string{"shard"}, nil)
)

// Describe implements prometheus.Collector.
func (*Monitor) Describe(to chan<- *prometheus.Desc) {
	to <- lagEntries
	to <- lagSeconds
	to <- lagHealthy
	to <- shardEra
	to <- shardLosses
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(to chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.scraped) > time.Second {
		m.lags = m.Measure(context.Background())
		m.scraped = time.Now()
	}
	for _, shard := range m.store.Shards() {
		label := strconv.Itoa(int(shard.Number()))
		to <- prometheus.MustNewConstMetric(shardEra, prometheus.GaugeValue, float64(shard.Era()), label)
		to <- prometheus.MustNewConstMetric(shardLosses, prometheus.CounterValue, float64(shard.Losses()), label)
	}
	for _, lag := range m.lags {
		gauge := func(desc *prometheus.Desc, value float64) {
			to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, lag.Follower, strconv.Itoa(int(lag.Shard)))
		}
		if lag.Known {
			gauge(lagEntries, float64(lag.Entries))
			gauge(lagSeconds, lag.Age.Seconds())
		}
		if lag.Problem == nil {
			gauge(lagHealthy, 1)
		} else {
			gauge(lagHealthy, 0)
		}
	}
}
