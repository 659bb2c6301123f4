package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/app"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
)

const (
	countsCallers = 256
	countsPerCall = 100
)

func init() {
	register(scenario{name: "counts", unit: "interactions/s", target: 5, prepare: prepareCounts})
	actions["drain-counts"], actions["check-counts"] = drainCounts, checkCounts
}

func prepareCounts(ctx context.Context, r *run) (ours, baseline side, err error) {
	settings := countsSettings{Seed: r.Seed, Archives: sized(r, 100_000, 5000), Window: sized(r, 5*time.Second, time.Second)}
	if settings.Search, err = engine(testenv.SearchVar); err != nil {
		return nil, nil, err
	}
	g, err := r.startWithSearch(ctx, "--merge-window", settings.Window.String())
	if err != nil {
		return nil, nil, err
	}
	if err := g.load(ctx, r.corpus.rows(settings.Archives)); err != nil {
		return nil, nil, err
	}
	if err := g.catchUp(ctx); err != nil {
		return nil, nil, err
	}
	if settings.Store, err = r.newDatabase(ctx); err != nil {
		return nil, nil, err
	}
	conventional, err := countsProgram.start(ctx, r, settings)
	if err != nil {
		return nil, nil, err
	}
	return r.interact(g.server, settings), r.interact(conventional, settings), nil
}

// interact sends interactions for two windows, and stops the clock when the list shows them all.
func (r *run) interact(s *server, settings countsSettings) side {
	popular, delta := newZipf(settings.Archives), int64(1)
	var sent atomic.Int64
	r.afterwards(func(ctx context.Context) error { return s.do(ctx, "check-counts", fmt.Sprint(sent.Load())) })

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
		return s.measure(ctx, func() (sample, error) {
			began := time.Now()
			calls, err := r.closedLoop(client.WithToken(ctx, token), countsCallers, 2*settings.Window, send)
			if err != nil {
				return sample{}, err
			}
			sending := time.Since(began)
			err = s.do(ctx, "drain-counts", "")
			r.logf("%s: %d calls in %.1fs, drained after %.1fs", s.program, calls.ops, sending.Seconds(), time.Since(began).Seconds())
			calls.value = rateOf(calls.ops*countsPerCall, time.Since(began)).value
			return calls, err
		})
	}
}

// drainCounts returns once the journals are empty and the read models show every total.
func drainCounts(ctx context.Context, instance *app.App, _ string) error {
	for _, shard := range instance.Store.Shards() {
		for {
			done, err := countsDrained(ctx, instance, shard)
			if err != nil {
				return err
			} else if done {
				break
			}
			if err := sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return refreshList(ctx, instance)
}

func countsDrained(ctx context.Context, instance *app.App, shard *dbproxy.Shard) (bool, error) {
	if backlog, err := shard.Backlog(ctx); err != nil || backlog > 0 {
		return false, err
	}
	for _, model := range []projections.Model{instance.List, instance.Public} {
		at, err := model.Checkpoint(ctx, shard.Number())
		if err != nil {
			return false, err
		}
		if changes, _, err := shard.ChangedTotals(ctx, at.Totals, 1); err != nil || len(changes) > 0 {
			return false, err
		}
	}
	return true, nil
}

func checkCounts(ctx context.Context, instance *app.App, sent string) error {
	var total int64
	for _, shard := range instance.Store.Shards() {
		for after, more := idgen.AID(0), true; more; {
			records, _, err := shard.Scan(ctx, after, 1000)
			if err != nil {
				return err
			}
			for _, record := range records {
				for _, count := range record.Totals.Counts {
					total += count
				}
				after = record.AID
			}
			more = len(records) > 0
		}
	}
	return countsAgree(total, sent)
}

func countsAgree(total int64, sent string) error {
	if fmt.Sprint(total) != sent {
		return fmt.Errorf("the totals come to %d, and %s interactions were acknowledged", total, sent)
	}
	return nil
}
