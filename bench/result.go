package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sample is one side's figures for one round. Only value is required.
type sample struct {
	value    float64 // in the scenario's unit
	ops      int
	p50, p99 time.Duration
	longest  time.Duration
	cpu      time.Duration // of the server's process, for each operation
	mysqlCPU time.Duration // likewise, whoever caused it
	peak     uint64        // the server's most resident bytes
	extra    map[string]float64
}

// perOp shares a time among the sample's operations.
func (s sample) perOp(total time.Duration) time.Duration {
	if s.ops == 0 {
		return 0
	}
	return total / time.Duration(s.ops)
}

// result is a scenario's medians.
type result struct {
	Scenario       string  `json:"scenario"`
	Ours           float64 `json:"ours"`
	Baseline       float64 `json:"baseline"`
	Unit           string  `json:"unit"`
	Ratio          float64 `json:"ratio"`
	Target         float64 `json:"target"`
	Seed           uint64  `json:"seed"`
	OursDetail     detail  `json:"ours_detail"`
	BaselineDetail detail  `json:"baseline_detail"`
}

type detail struct {
	P50   float64            `json:"p50_ms,omitzero"`
	P99   float64            `json:"p99_ms,omitzero"`
	CPU   float64            `json:"cpu_us_per_op,omitzero"`
	MySQL float64            `json:"mysql_cpu_us_per_op,omitzero"`
	Peak  float64            `json:"peak_mib,omitzero"`
	Extra map[string]float64 `json:"extra,omitempty"`
}

func (s scenario) judge(seed uint64, ours, baseline []sample) (result, error) {
	r := result{Scenario: s.name, Unit: s.unit, Target: s.target, Seed: seed, OursDetail: detailOf(ours), BaselineDetail: detailOf(baseline)}
	value := func(s sample) float64 { return s.value }
	r.Ours, r.Baseline = median(ours, value), median(baseline, value)
	for i, name := range s.weakestOf {
		if o, b := r.OursDetail.Extra[name], r.BaselineDetail.Extra[name]; i == 0 || s.ratio(o, b) < s.ratio(r.Ours, r.Baseline) {
			r.Ours, r.Baseline, r.Unit = o, b, name
		}
	}
	r.Ratio = s.ratio(r.Ours, r.Baseline)
	if !(r.Ratio > 0) || math.IsInf(r.Ratio, 0) {
		return result{}, fmt.Errorf("a side measured nothing: ours %v, baseline %v", r.Ours, r.Baseline)
	}
	return r, nil
}

func (s scenario) ratio(ours, baseline float64) float64 {
	if s.lowerIsBetter {
		return baseline / ours
	}
	return ours / baseline
}

func detailOf(samples []sample) detail {
	d := detail{
		P50:   median(samples, func(s sample) float64 { return milliseconds(s.p50) }),
		P99:   median(samples, func(s sample) float64 { return milliseconds(s.p99) }),
		CPU:   median(samples, func(s sample) float64 { return 1000 * milliseconds(s.cpu) }),
		MySQL: median(samples, func(s sample) float64 { return 1000 * milliseconds(s.mysqlCPU) }),
		Extra: map[string]float64{},
	}
	for _, s := range samples {
		d.Peak = max(d.Peak, float64(s.peak)/(1<<20))
	}
	for name := range samples[0].extra {
		d.Extra[name] = median(samples, func(s sample) float64 { return s.extra[name] })
	}
	return d
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(samples []sample, of func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r result) json() string {
	line, _ := json.Marshal(r) // Its numbers are finite.
	return string(line)
}

func (r result) text() string {
	return fmt.Sprintf("%s: ratio %.2f, target %g%s\n  ours     %s %s; %s\n  baseline %s %s; %s", r.Scenario, r.Ratio, r.Target, r.verdict(),
		figure(r.Ours), r.Unit, r.OursDetail, figure(r.Baseline), r.Unit, r.BaselineDetail)
}

func (d detail) String() string {
	text := []string{fmt.Sprintf("p50 %s ms, p99 %s ms, CPU %s µs/op and %s in MySQL, peak %s MiB",
		figure(d.P50), figure(d.P99), figure(d.CPU), figure(d.MySQL), figure(d.Peak))}
	for _, name := range slices.Sorted(maps.Keys(d.Extra)) {
		text = append(text, figure(d.Extra[name])+" "+name)
	}
	return strings.Join(text, ", ")
}

const markdownHeader = "| Scenario | Ours | Baseline | Unit | Ratio | Target | p50, ms | p99, ms | Peak, MiB |\n|---|--:|--:|---|--:|--:|--:|--:|--:|"

func (r result) markdown() string {
	pair := func(ours, baseline float64) string { return figure(ours) + " / " + figure(baseline) }
	o, b := r.OursDetail, r.BaselineDetail
	return fmt.Sprintf("| `%s` | %s | %s | %s | %.2f%s | %g | %s | %s | %s |", r.Scenario, figure(r.Ours), figure(r.Baseline), r.Unit,
		r.Ratio, r.verdict(), r.Target, pair(o.P50, b.P50), pair(o.P99, b.P99), pair(o.Peak, b.Peak))
}

func (r result) verdict() string {
	if r.Ratio < r.Target {
		return " (missed)"
	}
	return ""
}

// figure shows at least three digits, or a dash for what was not measured.
func figure(x float64) string {
	switch {
	case x == 0:
		return "–"
	case x >= 100:
		return strconv.FormatFloat(x, 'f', 0, 64)
	default:
		return strconv.FormatFloat(x, 'g', 3, 64)
	}
}
