package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	oldapp "github.com/gaojian/gaojian/migrations/legacy/sample"
)

func init() {
	register(scenario{name: "legacy-backfill", unit: "archives/s", target: 0.5, prepare: prepareLegacyBackfill})
	register(scenario{name: "legacy-pause", unit: "ms", target: 0.5, lowerIsBetter: true, prepare: prepareLegacyPause})
}

func (r *run) newLegacy(ctx context.Context, archives int) database {
	source := r.newDatabaseOn(ctx, testenv.MySQL2Var)
	db := source.open(1)
	defer db.Close()
	ok(oldapp.Create(ctx, db, archives, r.corpus.row))
	return source
}

func (g *gaojian) adopt(ctx context.Context, source database) {
	must(apiv1.NewLegacyServiceClient(g.conn).StartAdoption(g.as(ctx, auth.Admin), &apiv1.StartAdoptionRequest{From: string(source), Mapping: oldapp.Mapping}))
	ok(g.awaitAdoption(ctx, func(a *apiv1.Adoption) bool { return a.GetPhase() == string(legacy.Following) }))
}

func (g *gaojian) steerAdoption(ctx context.Context, action apiv1.AdoptionAction) error {
	asked, err := apiv1.NewLegacyServiceClient(g.conn).SteerAdoption(g.as(ctx, auth.Admin), &apiv1.SteerAdoptionRequest{Action: action})
	if err != nil {
		return err
	}
	return g.awaitAdoption(ctx, func(a *apiv1.Adoption) bool { return a.GetAnsweredRequest() == asked.GetRequest() })
}

func (g *gaojian) awaitAdoption(ctx context.Context, reached func(*apiv1.Adoption) bool) error {
	return poll(ctx, 20*time.Millisecond, func() (bool, error) {
		a, err := apiv1.NewLegacyServiceClient(g.conn).GetAdoption(g.as(ctx, auth.Admin), new(apiv1.GetAdoptionRequest))
		if problem := cmp.Or(a.GetRefusal(), a.GetJob().GetProblem()); problem != "" {
			return false, errors.New(problem)
		}
		return reached(a), err
	})
}

// prepareLegacyBackfill copies the sample legacy database from the second server to the first.
func prepareLegacyBackfill(ctx context.Context, r *run) (ours, baseline side) {
	archives := cmp.Or(r.Archives, sized(r, 100_000, 5000))
	source := r.newLegacy(ctx, archives)
	ours = r.fillNewStore(archives, func(ctx context.Context, g *gaojian) sample {
		return timed(archives, func() { g.adopt(ctx, source) })
	})
	return ours, r.dumping(source.url(), testenv.MySQLVar, archives)
}

// prepareLegacyPause has a writer go to the old application, and to us when that
// refuses. Ours is its longest wait across a cut-over. The baseline is its longest
// with none, or 50 ms if that is more.
func prepareLegacyPause(ctx context.Context, r *run) (ours, baseline side) {
	source := r.newLegacy(ctx, sized(r, 20_000, 2000))
	db := source.open(1)
	r.closeAtEnd(db)
	g := r.startGaojian(ctx, setup{NoProjectors: true})
	g.adopt(ctx, source)

	random := rand.New(rand.NewPCG(r.corpus.seed, 0))
	longestWait := func(ctx context.Context, during func() error) (longest time.Duration) {
		ok(meanwhile(during, func(over *atomic.Bool) (err error) {
			for last, final := time.Now(), false; !final; {
				final = over.Load()
				if err = oldapp.Write(ctx, db, random); err != nil {
					_, err = g.submit(ctx)
				}
				if err == nil {
					longest, last = max(longest, time.Since(last)), time.Now()
				}
				time.Sleep(2 * time.Millisecond)
			}
			return err // Only the final write must succeed.
		}))
		return longest
	}
	ours = func(ctx context.Context) sample {
		longest := longestWait(ctx, func() error { return g.steerAdoption(ctx, apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER) })
		ok(g.steerAdoption(ctx, apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK))
		return sample{value: milliseconds(longest), longest: longest}
	}
	baseline = func(ctx context.Context) sample {
		longest := longestWait(ctx, func() error { return sleep(ctx, 2*time.Second) })
		return sample{value: milliseconds(max(longest, leastPause)), longest: longest}
	}
	return ours, baseline
}
