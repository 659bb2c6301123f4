package main

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/internal/testenv"
)

const (
	countsCallers = 256
	countsPerCall = 100
)

func init() {
	register(scenario{name: "counts", unit: "interactions/s", target: 5, prepare: prepareCounts})
}

// countsSide is one side of the scenario.
type countsSide struct {
	*process
	index string
	drain func(context.Context) // returns once the index has been sent every total
}

func prepareCounts(ctx context.Context, r *run) (ours, baseline side) {
	settings := countsSettings{
		Search: engine(testenv.SearchVar), Index: "bench-counts-" + strings.ToLower(cryptorand.Text()),
		Seed: r.Seed, Archives: sized(r, 100_000, 5000), Window: sized(r, 5*time.Second, time.Second),
	}
	search := must(es.NewSimpleClient(es.SetURL(settings.Search)))
	// The indexes go last, or a running server would make its own again.
	indexes := []string{settings.Index + "*"}
	r.cleanup(func(ctx context.Context) error {
		found, err := search.Aliases().Index(indexes...).Do(ctx)
		if err == nil && len(found.Indices) > 0 {
			_, err = search.DeleteIndex(slices.Collect(maps.Keys(found.Indices))...).Do(ctx)
		}
		return err
	})

	g := r.startGaojian(ctx, setup{Flags: []string{"--search", settings.Search, "--merge-window", settings.Window.String()}})
	alias := r.openLists(ctx, g.Store, settings.Search, 1).Alias()
	indexes = append(indexes, alias+"-*")
	g.load(ctx, r.corpus.rows(settings.Archives))
	g.do(ctx, catchUp, quiet)

	settings.Store = r.newDatabase(ctx)
	conventional := countsProgram.start(ctx, r, settings)

	ours = r.interact(settings, search, countsSide{g.process, alias, func(ctx context.Context) { g.do(ctx, drainCounts) }})
	baseline = r.interact(settings, search, countsSide{conventional, settings.Index, func(ctx context.Context) {
		must(apiv1.NewInteractionServiceClient(conventional.conn).RecordInteractions(ctx, new(apiv1.RecordInteractionsRequest)))
	}})
	return ours, baseline
}

// expectCounts fails unless the counts in an index add up to what was sent.
func expectCounts(ctx context.Context, search *es.Client, index string, sent int64) {
	query := search.Search(index).Size(0)
	for counter := range archive.Danmaku + 1 {
		query.Aggregation(counter.String(), es.NewSumAggregation().Field(counter.String()))
	}
	sums := must(query.Do(ctx)).Aggregations
	var shown int64
	for name := range sums {
		if sum, found := sums.Sum(name); found && sum.Value != nil {
			shown += int64(*sum.Value)
		}
	}
	if shown != sent {
		ok(fmt.Errorf("the list shows %d interactions, and %d were acknowledged", shown, sent))
	}
}

// interact sends interactions for two windows, and stops the clock when the list shows them all.
func (r *run) interact(settings countsSettings, search *es.Client, s countsSide) side {
	popular, delta := newZipf(settings.Archives), int64(1)
	var sent atomic.Int64
	send := func(ctx context.Context, random *rand.Rand) error {
		req := &apiv1.RecordInteractionsRequest{BatchId: r.requestID(), Interactions: make([]*apiv1.Interaction, countsPerCall)}
		for i := range req.Interactions {
			// Three in four are views.
			kind := max(apiv1.Kind_KIND_VIEW, apiv1.Kind_KIND_DANMAKU-apiv1.Kind(random.IntN(24)))
			req.Interactions[i] = &apiv1.Interaction{Aid: r.corpus.aid(popular.draw(random)), Kind: kind, Delta: &delta}
		}
		sent.Add(countsPerCall)
		_, err := apiv1.NewInteractionServiceClient(s.conn).RecordInteractions(ctx, req)
		return err
	}
	return func(ctx context.Context) sample {
		ctx = s.as(ctx, auth.Service)
		return s.measure(ctx, func() sample {
			began := time.Now()
			calls := r.closedLoop(ctx, countsCallers, 2*settings.Window, send)
			s.drain(ctx)
			must(search.Refresh(s.index).Do(ctx))
			elapsed := time.Since(began)
			r.logf("%s took %.0f calls a second, and had drained after %.1fs", s.program, calls.value, elapsed.Seconds())
			calls.value = rateOf(calls.ops*countsPerCall, elapsed).value
			expectCounts(ctx, search, s.index, sent.Load())
			return calls
		})
	}
}
