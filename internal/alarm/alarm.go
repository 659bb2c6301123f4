// Package alarm is where any part of a server says that it has stopped working.
//
// Each alarm shows in `gaojian status`, makes that command exit with 1, and sets
// the metric gaojian_stopped, on which an alert fires.
package alarm

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	probeTimeout = 3 * time.Second
	// Anyone may scrape the metrics, so scrapes share a reading for this long.
	scrapeReuse = time.Second
)

// Name says what an alarm watches, such as "jobs". It is a metric's label.
type Name string

// Probe returns why the work has stopped and what to do about it, or nil while it goes on.
// Only admins see its text.
type Probe func(context.Context) error

// Reading is the outcome of one probe.
type Reading struct {
	Name  Name
	Cause error // nil while the work goes on
}

// Panel is a server's alarms. The zero value has none.
type Panel struct {
	names  []Name
	probes []Probe

	mu      sync.Mutex
	scraped time.Time
	last    []Reading
}

// Add adds an alarm. Call it before the panel is read.
func (p *Panel) Add(name Name, probe Probe) {
	p.names, p.probes = append(p.names, name), append(p.probes, probe)
}

// Read runs every probe.
func (p *Panel) Read(ctx context.Context) []Reading {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	readings := make([]Reading, len(p.probes))
	var probing sync.WaitGroup
	for i, probe := range p.probes {
		probing.Go(func() { readings[i] = Reading{Name: p.names[i], Cause: probe(ctx)} })
	}
	probing.Wait()
	return readings
}

var stopped = prometheus.NewDesc("gaojian_stopped", "1 while some work has stopped; `gaojian status` says why.", []string{"what"}, nil)

// Describe implements prometheus.Collector.
func (*Panel) Describe(to chan<- *prometheus.Desc) { to <- stopped }

// Collect implements prometheus.Collector.
func (p *Panel) Collect(to chan<- prometheus.Metric) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.scraped) > scrapeReuse {
		p.last = p.Read(context.Background())
		p.scraped = time.Now()
	}
	for _, reading := range p.last {
		value := 0.0
		if reading.Cause != nil {
			value = 1
		}
		to <- prometheus.MustNewConstMetric(stopped, prometheus.GaugeValue, value, string(reading.Name))
	}
}
