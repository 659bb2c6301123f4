package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

func init() {
	register(scenario{name: "scale", unit: "submits/s", target: 0.7, weakestOf: []string{"submits/s", "gets/s", "lists/s"}, prepare: prepareScale})
}

func prepareScale(ctx context.Context, r *run) (large, small side) {
	archives := cmp.Or(r.Archives, sized(r, 1_000_000, 20_000))
	return atScale(ctx, r, archives), atScale(ctx, r, archives/10)
}

// atScale measures three rates on a store with a hundred archives for each
// creator. Its peak memory is from before the gets, which fill a cache that is
// sized by the store.
func atScale(ctx context.Context, r *run, archives int) side {
	c := corpus{seed: r.Seed, creators: archives / 100}
	g, _ := r.startFilled(ctx, c, archives)
	length := sized(r, 3*time.Second, time.Second/2)
	writes, gets := submits(g.process, g.countSubmits(archives)), publicGets(g.process, c, newZipf(archives))
	lists := func(ctx context.Context, random *rand.Rand) error {
		mid := 1 + random.Int64N(int64(c.creators))
		page, err := g.list(ctx, mid)
		if err == nil && len(page.GetArchives()) == 0 {
			return fmt.Errorf("the list of creator %d is empty", mid)
		}
		return err
	}
	return func(ctx context.Context) sample {
		g.restart(ctx)
		// Like the gets, the lists are warmed up in proportion to the store, here to fill the system's cache of the file.
		r.repeat(ctx, listCallers, 2*c.creators, lists)
		listed := r.closedLoop(ctx, listCallers, length, lists)
		// A fixed number, so that the small store stays small.
		wrote := g.measure(ctx, func() sample { return r.repeat(ctx, 256, sized(r, 10_000, 1000), writes) })
		g.do(ctx, catchUp)
		r.repeat(ctx, publicCallers, archives/2, gets)
		got := r.closedLoop(ctx, publicCallers, length, gets)
		return sample{
			value: wrote.value, peak: wrote.peak,
			extra: map[string]float64{"submits/s": wrote.value, "gets/s": got.value, "lists/s": listed.value},
		}
	}
}
