package verify

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	patrolRetry = 10 * time.Second
	// A page that fails this often is given up for this pass, with the rest of its shard.
	patrolAttempts = 3
	maxLogged      = 10 // findings of one page
)

// Patrol is the settings and the metrics of background passes.
type Patrol struct {
	rate  int
	every time.Duration
	log   *slog.Logger

	findings   *prometheus.CounterVec
	checked    *prometheus.CounterVec
	unrepaired *prometheus.GaugeVec
	finished   *prometheus.GaugeVec
}

// NewPatrol returns a patrol that checks rate archives or log entries a second, and rests that long before each pass.
func NewPatrol(rate int, every time.Duration, log *slog.Logger, registry prometheus.Registerer) *Patrol {
	metrics, scope := promauto.With(registry), []string{"scope"}
	return &Patrol{
		rate: rate, every: every, log: log,
		findings: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gaojian_verify_findings_total", Help: "What background passes have found.",
		}, []string{"subject", "problem", "repaired"}),
		checked: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gaojian_verify_checked_total", Help: "Archives and log entries that background passes have checked.",
		}, scope),
		unrepaired: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gaojian_verify_unrepaired", Help: "Findings that the last background pass left, and shards that it could not check.",
		}, scope),
		finished: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gaojian_verify_finished_timestamp_seconds", Help: "When the last background pass ended.",
		}, scope),
	}
}

// Scope says whose data a pass covers.
type Scope string

// The scopes.
const (
	Shared Scope = "shared" // the store, and the models that all instances use
	Local  Scope = "local"  // the models of one instance
)

// Run verifies and repairs, pass after pass, until ctx ends.
func (p *Patrol) Run(ctx context.Context, v *Verifier, scope Scope) error {
	for retry.Sleep(ctx, p.every) == nil {
		if left, err := p.pass(ctx, v, scope); err == nil {
			p.unrepaired.WithLabelValues(string(scope)).Set(float64(left))
			p.finished.WithLabelValues(string(scope)).SetToCurrentTime()
		}
	}
	return nil
}

// pass fails only when ctx ends.
func (p *Patrol) pass(ctx context.Context, v *Verifier, scope Scope) (unrepaired int, err error) {
	for at, failures := v.startOf(0), 0; !v.done(at); {
		page, next, err := v.check(ctx, at, true)
		rest := patrolRetry
		switch {
		case ctx.Err() != nil:
		case err == nil:
			work := int(page.GetEntries() + page.GetArchives())
			p.checked.WithLabelValues(string(scope)).Add(float64(work))
			unrepaired += p.record(page.GetFindings())
			at, failures, rest = next, 0, time.Duration(work)*time.Second/time.Duration(p.rate)
		default:
			if failures++; failures == patrolAttempts {
				p.log.Error("the background pass leaves a shard unchecked", "shard", at.shard, "error", err)
				at, failures, unrepaired = v.startOf(at.shard+1), 0, unrepaired+1
			}
		}
		if err := retry.Sleep(ctx, rest); err != nil {
			return 0, err
		}
	}
	return unrepaired, nil
}

func (p *Patrol) record(findings []*apiv1.Finding) (unrepaired int) {
	for i, f := range findings {
		problem := strings.ToLower(strings.TrimPrefix(f.GetProblem().String(), "PROBLEM_"))
		p.findings.WithLabelValues(f.GetSubject(), problem, strconv.FormatBool(f.GetRepaired())).Inc()
		if !f.GetRepaired() {
			unrepaired++
		}
		if i < maxLogged {
			p.log.Warn("the background pass found a disagreement", "shard", f.GetShard(), "aid", f.GetAid(), "subject", f.GetSubject(),
				"problem", problem, "fields", f.GetFields(), "detail", f.GetDetail(), "repaired", f.GetRepaired())
		}
	}
	return unrepaired
}
