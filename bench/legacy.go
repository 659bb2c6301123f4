package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	oldapp "github.com/gaojian/gaojian/migrations/legacy/sample"
)

func init() {
	register(scenario{name: "legacy-backfill", unit: "archives/s", target: 0.5, prepare: prepareLegacyBackfill})
	register(scenario{name: "legacy-pause", unit: "ms", target: 0.5, lowerIsBetter: true, prepare: prepareLegacyPause})
}

func (r *run) newLegacy(ctx context.Context, archives int) (database, error) {
	source, err := r.newDatabaseOn(ctx, testenv.MySQL2Var)
	if err != nil {
		return "", err
	}
	db, err := source.open(1)
	if err != nil {
		return "", err
	}
	defer db.Close()
	return source, oldapp.Create(ctx, db, archives, r.corpus.row)
}

func (g *gaojian) adopt(ctx context.Context, source database) error {
	_, err := apiv1.NewLegacyServiceClient(g.conn).StartAdoption(g.as(ctx, auth.Admin), &apiv1.StartAdoptionRequest{From: string(source), Mapping: oldapp.Mapping})
	if err != nil {
		return err
	}
	return g.awaitAdoption(ctx, func(a *apiv1.Adoption) bool { return a.GetPhase() == string(legacy.Following) })
}

func (g *gaojian) steerAdoption(ctx context.Context, action apiv1.AdoptionAction) error {
	asked, err := apiv1.NewLegacyServiceClient(g.conn).SteerAdoption(g.as(ctx, auth.Admin), &apiv1.SteerAdoptionRequest{Action: action})
	if err != nil {
		return err
	}
	return g.awaitAdoption(ctx, func(a *apiv1.Adoption) bool { return a.GetAnsweredRequest() == asked.GetRequest() })
}

func (g *gaojian) awaitAdoption(ctx context.Context, reached func(*apiv1.Adoption) bool) error {
	for ctx = g.as(ctx, auth.Admin); ; {
		a, err := apiv1.NewLegacyServiceClient(g.conn).GetAdoption(ctx, new(apiv1.GetAdoptionRequest))
		if problem := cmp.Or(a.GetRefusal(), a.GetJob().GetProblem()); problem != "" {
			return errors.New(problem)
		} else if err != nil || reached(a) {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// prepareLegacyBackfill copies the sample legacy database from the second server to the first.
func prepareLegacyBackfill(ctx context.Context, r *run) (ours, baseline side, err error) {
	archives := cmp.Or(r.Archives, sized(r, 100_000, 5000))
	source, err := r.newLegacy(ctx, archives)
	if err != nil {
		return nil, nil, err
	}
	ours = func(ctx context.Context) (sample, error) {
		g, err := r.startGaojian(ctx, setup{NoProjectors: true})
		if err != nil {
			return sample{}, err
		}
		r.afterwards(func(context.Context) error { return errors.Join(g.holds(archives), g.stop()) })
		measured, err := g.measure(ctx, func() (sample, error) {
			began := time.Now()
			err := g.adopt(ctx, source)
			return rateOf(archives, time.Since(began)), err
		})
		return measured, errors.Join(err, g.stop())
	}
	baseline = func(ctx context.Context) (sample, error) {
		target, err := r.newDatabase(ctx)
		if err != nil {
			return sample{}, err
		}
		from, badFrom := sqldb.ParseURL(string(source))
		to, badTo := sqldb.ParseURL(string(target))
		if err := errors.Join(badFrom, badTo); err != nil {
			return sample{}, err
		}
		began := time.Now()
		err = pipeDump(ctx, from, to)
		return rateOf(archives, time.Since(began)), err
	}
	return ours, baseline, nil
}

// prepareLegacyPause has a writer go to the old application, and to us when that
// refuses. Ours is its longest wait across a cut-over. The baseline is its longest
// with none, or 50 ms if that is more.
func prepareLegacyPause(ctx context.Context, r *run) (ours, baseline side, err error) {
	const floor = 50 * time.Millisecond
	source, err := r.newLegacy(ctx, sized(r, 20_000, 2000))
	if err != nil {
		return nil, nil, err
	}
	db, err := source.open(1)
	if err != nil {
		return nil, nil, err
	}
	r.cleanup(func(context.Context) error { return db.Close() })
	g, err := r.startGaojian(ctx, setup{NoProjectors: true})
	if err != nil {
		return nil, nil, err
	}
	if err := g.adopt(ctx, source); err != nil {
		return nil, nil, err
	}

	random := rand.New(rand.NewPCG(r.corpus.seed, 0))
	longestWait := func(ctx context.Context, during func() error) (longest time.Duration, err error) {
		var over atomic.Bool
		outcome := make(chan error, 1)
		go func() {
			defer over.Store(true)
			outcome <- during()
		}()
		for last, final := time.Now(), false; !final; {
			final = over.Load()
			if err = oldapp.Write(ctx, db, random); err != nil {
				err = submits(g.process, new(atomic.Int64))(ctx, random)
			}
			if err == nil {
				longest, last = max(longest, time.Since(last)), time.Now()
			}
			time.Sleep(2 * time.Millisecond)
		}
		return longest, errors.Join(err, <-outcome)
	}
	ours = func(ctx context.Context) (sample, error) {
		longest, err := longestWait(ctx, func() error { return g.steerAdoption(ctx, apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER) })
		return sample{value: milliseconds(longest), longest: longest}, errors.Join(err, g.steerAdoption(ctx, apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK))
	}
	baseline = func(ctx context.Context) (sample, error) {
		longest, err := longestWait(ctx, func() error { return sleep(ctx, 2*time.Second) })
		return sample{value: milliseconds(max(longest, floor)), longest: longest}, err
	}
	return ours, baseline, nil
}
