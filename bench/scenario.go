package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// scenario is one comparison.
type scenario struct {
	name   string
	unit   string
	target float64 // the ratio to reach
	// lowerIsBetter is for times. A ratio above 1 always means that we are ahead.
	lowerIsBetter bool
	// weakestOf names extras of the samples. The one with the worst ratio stands for the scenario.
	weakestOf []string
	prepare   func(context.Context, *run) (ours, baseline side, err error)
}

// side measures one round.
type side func(context.Context) (sample, error)

var scenarios = map[string]scenario{}

func register(s scenario) { scenarios[s.name] = s }

// run is one scenario under way, and owns whatever it starts.
type run struct {
	options
	name     string
	corpus   corpus
	mysqlPID int // zero unless the server is on this machine
	serial   atomic.Int64
	checks   []func(context.Context) error
	cleanups []func(context.Context) error
}

// sized picks by the kind of run.
func sized[T any](r *run, full, quick T) T {
	if r.Quick {
		return quick
	}
	return full
}

// next returns a number that the run has not used.
func (r *run) next() int { return int(r.serial.Add(1)) }

// requestID returns a request id that the run has not used.
func (r *run) requestID() string { return "bench-" + strconv.Itoa(r.next()) }

// afterwards adds a check that must pass once the rounds are over.
func (r *run) afterwards(check func(context.Context) error) { r.checks = append(r.checks, check) }

// cleanup adds a step to take however the run ends. The last added goes first.
func (r *run) cleanup(step func(context.Context) error) { r.cleanups = append(r.cleanups, step) }

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s: %s\n", time.Now().Format(time.TimeOnly), r.name, fmt.Sprintf(format, args...))
}

func (r *run) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "gaojian-bench-")
	if err == nil {
		r.cleanup(func(context.Context) error { return os.RemoveAll(dir) })
	}
	return dir, err
}

func (o options) runOne(ctx context.Context, s scenario) (_ result, err error) {
	r := &run{options: o, name: s.name, corpus: corpus{seed: o.Seed, creators: 10_000}}
	defer func() {
		for _, step := range slices.Backward(r.cleanups) {
			err = errors.Join(err, step(context.WithoutCancel(ctx)))
		}
	}()

	r.logf("preparing with seed %d", o.Seed)
	var sides [2]side
	if sides[0], sides[1], err = s.prepare(ctx, r); err != nil {
		return result{}, err
	}
	var samples [2][]sample
	for round := range o.Rounds {
		// Taking turns to go first cancels what one side leaves the database to do.
		for _, i := range [2]int{round % 2, 1 - round%2} {
			name := [2]string{"ours", "baseline"}[i]
			measured, err := sides[i](ctx)
			if err != nil {
				return result{}, fmt.Errorf("%s: %w", name, err)
			}
			r.logf("round %d, %s: %s %s", round+1, name, figure(measured.value), s.unit)
			samples[i] = append(samples[i], measured)
		}
	}
	r.logf("checking")
	for _, check := range r.checks {
		if err := check(ctx); err != nil {
			return result{}, err
		}
	}
	return s.judge(o.Seed, samples[0], samples[1])
}
