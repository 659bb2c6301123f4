package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/testenv"
)

// scripted returns a scenario whose sides give those values in turn, and notes the order of events.
func scripted(order *[]string, ours, baseline []float64, check error) scenario {
	play := func(name string, values []float64) side {
		return func(context.Context) sample {
			s := sample{value: values[0], p99: time.Duration(values[0]) * time.Millisecond, peak: uint64(values[0]) << 20}
			*order, values = append(*order, name), values[1:]
			return s
		}
	}
	return scenario{name: "scripted", unit: "ops/s", target: 5, prepare: func(_ context.Context, r *run) (side, side) {
		r.cleanup(func(context.Context) error { *order = append(*order, "cleanup"); return nil })
		r.afterwards(func() { *order = append(*order, "check"); ok(check) })
		return play("ours", ours), play("baseline", baseline)
	}}
}

func TestRoundsAlternateAndTheirMediansArePrinted(t *testing.T) {
	var order []string
	found, err := options{Rounds: 3, Seed: 7}.runOne(t.Context(), scripted(&order, []float64{900, 10, 40}, []float64{10, 20, 1}, nil))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ got, want string }{
		{strings.Join(order, " "), "ours baseline baseline ours ours baseline check cleanup"},
		{found.json(), `{"scenario":"scripted","ours":40,"baseline":10,"unit":"ops/s","ratio":4,"target":5,"seed":7,` +
			`"ours_detail":{"p99_ms":40,"peak_mib":900},"baseline_detail":{"p99_ms":10,"peak_mib":20}}`},
		{found.markdown(), "| `scripted` | 40 | 10 | ops/s | 4.00 (missed) | 5 | – / – | 40 / 10 | 900 / 20 |"},
	} {
		if c.got != c.want {
			t.Errorf("got  %s\nwant %s", c.got, c.want)
		}
	}
}

func TestAFailedCheckOrAnEmptySideGivesNoResult(t *testing.T) {
	for name, c := range map[string]struct {
		baseline float64
		check    error
	}{"check": {1, errors.New("damaged")}, "empty": {0, nil}} {
		var order []string
		_, err := options{Rounds: 1}.runOne(t.Context(), scripted(&order, []float64{1}, []float64{c.baseline}, c.check))
		if err == nil || !slices.Contains(order, "cleanup") {
			t.Errorf("%s: error %v after %v", name, err, order)
		}
	}
}

func TestARatioAboveOneMeansAhead(t *testing.T) {
	ours := []sample{{value: 2, extra: map[string]float64{"a": 9, "b": 3}}}
	baseline := []sample{{value: 8, extra: map[string]float64{"a": 3, "b": 6}}}
	for want, s := range map[float64]scenario{0.25: {}, 4: {lowerIsBetter: true}, 0.5: {weakestOf: []string{"a", "b"}}} {
		if found, err := s.judge(1, ours, baseline); err != nil || found.Ratio != want {
			t.Errorf("ratio %v, %v; want %v", found.Ratio, err, want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var latencies []time.Duration
	for _, n := range rand.Perm(200) {
		latencies = append(latencies, time.Duration(n+1))
	}
	if s := sampleOf(4*time.Second, latencies); s.value != 50 || s.p50 != 100 || s.p99 != 198 || s.longest != 200 {
		t.Errorf("got %+v", s)
	}
}

func TestFixedRateChargesAStallToTheCallsBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stall := 800 * time.Millisecond
		s := new(run).fixedRate(t.Context(), 1, 10, time.Second, func(context.Context, *rand.Rand) error {
			time.Sleep(stall)
			stall = 0
			return nil
		})
		if s.ops != 10 || s.p50 != 300*time.Millisecond || s.longest != 800*time.Millisecond {
			t.Errorf("got %+v", s)
		}
	})
}

func TestZipfHasItsSkew(t *testing.T) {
	z, random, counts := newZipf(1000), rand.New(rand.NewPCG(1, 2)), make([]int, 1000)
	for range 500_000 {
		counts[z.draw(random)]++
	}
	slices.Sort(counts)
	if skew := math.Log10(float64(counts[999]) / float64(counts[990])); math.Abs(skew-0.99) > 0.02 || counts[0] == 0 {
		t.Errorf("the skew is %.3f, and the rarest index came %d times", skew, counts[0])
	}
}

func TestArchivesAreValidRepeatableAndOfRealisticSize(t *testing.T) {
	c, bytes := corpus{seed: 3, creators: 10}, 0
	for i := range 1000 {
		row := c.row(i)
		if _, err := ingest.Order(command.Call{}, row); err != nil || !proto.Equal(row, c.row(i)) {
			t.Fatalf("row %d: %v", i, err)
		}
		bytes += proto.Size(row)
	}
	if mean := bytes / 1000; mean < 450 || mean > 550 {
		t.Errorf("a row has %d bytes on average", mean)
	}
}

func TestAnUnsetEngineIsNamed(t *testing.T) {
	t.Setenv(testenv.MySQLVar, "")
	var out strings.Builder
	err := options{Scenarios: []string{"submit-1"}, Quick: true, JSON: true}.runAll(t.Context(), &out)
	if err == nil || !strings.Contains(err.Error(), testenv.MySQLVar+" is not set") || out.Len() > 0 {
		t.Errorf("got %v, and the output %q", err, out.String())
	}
}
