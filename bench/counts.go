package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/server"
)

const (
	countsCallers = 256
	countsPerCall = 100
)

func init() {
	register(scenario{name: "counts", unit: "interactions/s", target: 5, prepare: prepareCounts})
	actions["drain-counts"] = drainCounts
}

// countsSide is one side of the scenario.
type countsSide struct {
	*process
	index string
	drain func(context.Context) error // returns once the index has been sent every total
}

func prepareCounts(ctx context.Context, r *run) (ours, baseline side, err error) {
	settings := countsSettings{
		Index: "bench-counts-" + strings.ToLower(cryptorand.Text()),
		Seed:  r.Seed, Archives: sized(r, 100_000, 5000), Window: sized(r, 5*time.Second, time.Second),
	}
	if settings.Search, err = engine(testenv.SearchVar); err != nil {
		return nil, nil, err
	}
	search, err := es.NewSimpleClient(es.SetURL(settings.Search))
	if err != nil {
		return nil, nil, err
	}
	// The indexes go last, or a running server would make its own again.
	indexes := []string{settings.Index + "*"}
	r.cleanup(func(ctx context.Context) error {
		found, err := search.Aliases().Index(indexes...).Do(ctx)
		if err == nil && len(found.Indices) > 0 {
			_, err = search.DeleteIndex(slices.Collect(maps.Keys(found.Indices))...).Do(ctx)
		}
		return err
	})

	g, err := r.startGaojian(ctx, setup{Flags: []string{"--search", settings.Search, "--merge-window", settings.Window.String()}})
	if err != nil {
		return nil, nil, err
	}
	alias, err := countsAlias(ctx, g.Store, settings.Search)
	if err != nil {
		return nil, nil, err
	}
	indexes = append(indexes, alias+"-*")
	if err := errors.Join(g.load(ctx, r.corpus.rows(settings.Archives)), g.catchUp(ctx), g.quiet(ctx)); err != nil {
		return nil, nil, err
	}
	if settings.Store, err = r.newDatabase(ctx); err != nil {
		return nil, nil, err
	}
	conventional, err := countsProgram.start(ctx, r, settings)
	if err != nil {
		return nil, nil, err
	}

	ours = r.interact(settings, search, countsSide{g.process, alias, func(ctx context.Context) error { return g.do(ctx, "drain-counts", "") }})
	baseline = r.interact(settings, search, countsSide{conventional, settings.Index, func(ctx context.Context) error {
		_, err := apiv1.NewInteractionServiceClient(conventional.conn).RecordInteractions(ctx, new(apiv1.RecordInteractionsRequest))
		return err
	}})
	return ours, baseline, nil
}

// countsAlias returns the name under which a store's lists are served.
func countsAlias(ctx context.Context, store database, search string) (string, error) {
	u, err := sqldb.ParseURL(string(store))
	if err != nil {
		return "", err
	}
	ctl, err := control.Open(ctx, control.Config{URL: u})
	if err != nil {
		return "", err
	}
	defer ctl.Close()
	lists, err := elastic.Open(elastic.Config{URL: search, Shards: 1}, ctl.ID(), ctl.Shards())
	if err != nil {
		return "", err
	}
	return lists.Alias(), lists.Close()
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
	return func(ctx context.Context) (sample, error) {
		token, err := s.keyring.Issue(auth.Principal{Role: auth.Service}, time.Hour)
		if err != nil {
			return sample{}, err
		}
		ctx = client.WithToken(ctx, token)
		return s.measure(ctx, func() (sample, error) {
			began := time.Now()
			calls, err := r.closedLoop(ctx, countsCallers, 2*settings.Window, send)
			if err != nil {
				return sample{}, err
			}
			if err := s.drain(ctx); err != nil {
				return sample{}, err
			}
			_, err = search.Refresh(s.index).Do(ctx)
			elapsed := time.Since(began)
			r.logf("%s took %.0f calls a second, and had drained after %.1fs", s.program, calls.value, elapsed.Seconds())
			calls.value = rateOf(calls.ops*countsPerCall, elapsed).value
			return calls, errors.Join(err, showsCounts(ctx, search, s.index, sent.Load()))
		})
	}
}

// showsCounts fails unless the counts in an index add up to what was sent.
func showsCounts(ctx context.Context, search *es.Client, index string, sent int64) error {
	query := search.Search(index).Size(0)
	for counter := range archive.Danmaku + 1 {
		query.Aggregation(counter.String(), es.NewSumAggregation().Field(counter.String()))
	}
	reply, err := query.Do(ctx)
	if err != nil {
		return err
	}
	var shown int64
	for name := range reply.Aggregations {
		if sum, ok := reply.Aggregations.Sum(name); ok && sum.Value != nil {
			shown += int64(*sum.Value)
		}
	}
	if shown != sent {
		return fmt.Errorf("the list shows %d interactions, and %d were acknowledged", shown, sent)
	}
	return nil
}

// drainCounts returns once the journals are empty and the read models show every total.
func drainCounts(ctx context.Context, instance *server.Instance, _ string) error {
	for _, shard := range instance.Store.Shards() {
		for {
			done, err := countsDrained(ctx, instance, shard)
			if err != nil {
				return err
			} else if done {
				break
			}
			if err := sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

func countsDrained(ctx context.Context, instance *server.Instance, shard *dbproxy.Shard) (bool, error) {
	if backlog, err := counts.Backlog(ctx, shard); err != nil || backlog > 0 {
		return false, err
	}
	for _, model := range []projections.Model{instance.List, instance.Public} {
		at, err := projections.CheckpointOf(ctx, model, shard.Number())
		if err != nil {
			return false, err
		}
		if changes, _, err := command.Archives(shard).ChangedTotals(ctx, at.Totals, 1); err != nil || len(changes) > 0 {
			return false, err
		}
	}
	return true, nil
}
