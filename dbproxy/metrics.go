package dbproxy

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gaojian/gaojian/idgen"
)

type metrics struct {
	size, seconds *prometheus.HistogramVec
	failed, shed  *prometheus.CounterVec
	queued, down  *prometheus.GaugeVec
}

type shardMetrics struct {
	size, seconds prometheus.Observer
	failed, shed  prometheus.Counter
	queued, down  prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto, shard := promauto.With(registry), []string{"shard"}
	return metrics{
		size: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gaojian_shard_commit_writes", Help: "Writes in each group commit.",
			Buckets: prometheus.ExponentialBuckets(1, 4, 6),
		}, shard),
		seconds: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gaojian_shard_commit_seconds", Help: "Time that each group commit took.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 9),
		}, shard),
		failed: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "gaojian_shard_commit_failures_total", Help: "Group commits that failed after their retries.",
		}, shard),
		shed: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "gaojian_shard_writes_shed_total", Help: "Writes refused because the shard's queue was full.",
		}, shard),
		down: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gaojian_shard_down", Help: "1 while the shard's breaker is open.",
		}, shard),
		queued: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gaojian_shard_writes_queued", Help: "Writes left waiting when the last group commit began.",
		}, shard),
	}
}

func (m metrics) of(shard idgen.Shard) shardMetrics {
	label := strconv.Itoa(int(shard))
	return shardMetrics{
		size:    m.size.WithLabelValues(label),
		seconds: m.seconds.WithLabelValues(label),
		failed:  m.failed.WithLabelValues(label),
		shed:    m.shed.WithLabelValues(label),
		down:    m.down.WithLabelValues(label),
		queued:  m.queued.WithLabelValues(label),
	}
}

func (m shardMetrics) committed(writes int, took time.Duration) {
	m.size.Observe(float64(writes))
	m.seconds.Observe(took.Seconds())
}
