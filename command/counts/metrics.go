package counts

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	batches, resent, merged, unknown, changed prometheus.Counter
	// An instance reports these for the shards that it merges.
	backlog, mergedAt *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"shard"})
	}
	return metrics{
		batches:  counter("gaojian_interaction_batches_total", "Batches of interactions that came for the first time."),
		resent:   counter("gaojian_interaction_batches_resent_total", "Batches of interactions that came again."),
		merged:   counter("gaojian_interactions_merged_total", "Interactions that were added to totals."),
		unknown:  counter("gaojian_interactions_unknown_aid_total", "Interactions that were dropped because their aid names no archive."),
		changed:  counter("gaojian_totals_changed_total", "Changes of an archive's totals by a merge."),
		backlog:  gauge("gaojian_journal_entries", "Entries that waited in the journal when the last merge began."),
		mergedAt: gauge("gaojian_journal_merged_timestamp_seconds", "When merging was last found to be on time."),
	}
}

func (m metrics) forget(shard string) {
	m.backlog.DeleteLabelValues(shard)
	m.mergedAt.DeleteLabelValues(shard)
}
