package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	prepare   func(context.Context, *run) (ours, baseline side)
}

// side measures one round.
type side func(context.Context) sample

var scenarios = map[string]scenario{}

func register(s scenario) { scenarios[s.name] = s }

// run is one scenario under way, and owns whatever it starts.
type run struct {
	options
	name     string
	corpus   corpus
	mysqlPID int // zero unless the server is on this machine
	serial   atomic.Int64
	checks   []func()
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
func (r *run) afterwards(check func()) { r.checks = append(r.checks, check) }

// closeAtEnd is cleanup for what has a Close method.
func (r *run) closeAtEnd(c io.Closer) { r.cleanup(func(context.Context) error { return c.Close() }) }

// cleanup adds a step to take however the run ends. The last added goes first.
func (r *run) cleanup(step func(context.Context) error) { r.cleanups = append(r.cleanups, step) }

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s: %s\n", time.Now().Format(time.TimeOnly), r.name, fmt.Sprintf(format, args...))
}

func (r *run) tempDir() string {
	dir := must(os.MkdirTemp("", "gaojian-bench-"))
	r.cleanup(func(context.Context) error { return os.RemoveAll(dir) })
	return dir
}

func (o options) runOne(ctx context.Context, s scenario) (found result, err error) {
	r := &run{options: o, name: s.name, corpus: corpus{seed: o.Seed, creators: 10_000}}
	defer func() {
		for _, step := range slices.Backward(r.cleanups) {
			err = errors.Join(err, step(context.WithoutCancel(ctx)))
		}
	}()
	err = attempt(func() { found = r.compare(ctx, s) })
	return found, err
}

func (r *run) compare(ctx context.Context, s scenario) result {
	r.logf("preparing with seed %d", r.Seed)
	ours, baseline := s.prepare(ctx, r)
	sides, names := [2]side{ours, baseline}, [2]string{"ours", "baseline"}
	var samples [2][]sample
	for round := range r.Rounds {
		// Taking turns to go first cancels what one side leaves the database to do.
		for _, i := range [2]int{round % 2, 1 - round%2} {
			if err := attempt(func() { samples[i] = append(samples[i], sides[i](ctx)) }); err != nil {
				ok(fmt.Errorf("%s: %w", names[i], err))
			}
			r.logf("round %d, %s: %s %s", round+1, names[i], figure(samples[i][round].value), s.unit)
		}
	}
	r.logf("checking")
	for _, check := range r.checks {
		check()
	}
	return must(s.judge(r.Seed, samples[0], samples[1]))
}
