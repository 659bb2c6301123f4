package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/auth"
)

func init() {
	register(scenario{name: "scale", unit: "submits/s", target: 0.7, weakestOf: []string{"submits/s", "gets/s", "lists/s"}, prepare: prepareScale})
}

func prepareScale(ctx context.Context, r *run) (large, small side, err error) {
	archives := cmp.Or(r.Archives, sized(r, 1_000_000, 20_000))
	if large, err = atScale(ctx, r, archives); err != nil {
		return nil, nil, err
	}
	small, err = atScale(ctx, r, archives/10)
	return large, small, err
}

// atScale measures three rates on a store with a hundred archives for each
// creator. Its peak memory is from before the gets, which fill a cache that is
// sized by the store.
func atScale(ctx context.Context, r *run, archives int) (side, error) {
	c := corpus{seed: r.Seed, creators: archives / 100}
	g, _, err := r.startFilled(ctx, c, archives)
	if err != nil {
		return nil, err
	}
	var submitted atomic.Int64
	r.afterwards(func(context.Context) error { return g.holds(archives + int(submitted.Load())) })

	length, gets := sized(r, 3*time.Second, time.Second/2), publicGets(g.process, c, newZipf(archives))
	lists := func(ctx context.Context, random *rand.Rand) error {
		mid := 1 + random.Int64N(int64(c.creators))
		page, err := apiv1.NewListServiceClient(g.conn).ListArchives(g.as(ctx, auth.Admin), &apiv1.ListArchivesRequest{Mid: mid})
		if err == nil && len(page.GetArchives()) == 0 {
			return fmt.Errorf("the list of creator %d is empty", mid)
		}
		return err
	}
	return func(ctx context.Context) (sample, error) {
		if err := g.restart(ctx); err != nil {
			return sample{}, err
		}
		// Like the gets, the lists are warmed up in proportion to the store, here to fill the system's cache of the file.
		if _, err := r.repeat(ctx, 16, 2*c.creators, lists); err != nil {
			return sample{}, err
		}
		listed, err := r.closedLoop(ctx, 16, length, lists)
		if err != nil {
			return sample{}, err
		}
		// A fixed number, so that the small store stays small.
		wrote, err := g.measure(ctx, func() (sample, error) {
			return r.repeat(ctx, 256, sized(r, 10_000, 1000), submits(g.process, &submitted))
		})
		if err != nil {
			return sample{}, err
		}
		if err := g.catchUp(ctx); err != nil {
			return sample{}, err
		}
		if _, err := r.repeat(ctx, publicCallers, archives/2, gets); err != nil {
			return sample{}, err
		}
		got, err := r.closedLoop(ctx, publicCallers, length, gets)
		return sample{
			value: wrote.value, peak: wrote.peak,
			extra: map[string]float64{"submits/s": wrote.value, "gets/s": got.value, "lists/s": listed.value},
		}, err
	}, nil
}
