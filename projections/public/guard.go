package public

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

const (
	// maxTakedowns bounds what the tails remember together, at about 100 bytes each.
	maxTakedowns = 1 << 18
	// A projector stores its checkpoint every second, and another instance takes its lease within a few.
	stalledAfter = 15 * time.Second
)

// errForeign refuses viewers until a projector has filled the model anew.
var errForeign = projections.ErrFilling.Because(errors.New("the C side's database was filled from another store; check --public-store, and that an instance has the projector role"))

// Guard answers viewers from a cache, without the archives that were taken down after the
// cache's checkpoint. A tail of each shard's log tells it which those are. Where a tail
// cannot, the guard asks the shard about each archive. It only ever hides.
type Guard struct {
	cache     *Cache
	store     control.StoreID
	tails     []*tail
	confirmer *confirmer
	log       *slog.Logger
}

// NewGuard returns the guard of a cache that is not running yet.
func NewGuard(cache *Cache, store *dbproxy.Store, log *slog.Logger) *Guard {
	g := &Guard{cache: cache, store: store.Control().ID(), confirmer: newConfirmer(store), log: log.With("follower", "takedowns")}
	for _, shard := range store.Shards() {
		g.tails = append(g.tails, newTail(shard, maxTakedowns/len(store.Shards())))
	}
	cache.clock = func(shard idgen.Shard) eventlog.Time { return g.tails[shard].clock() }
	return g
}

// Run tails the logs until ctx ends.
func (g *Guard) Run(ctx context.Context) error {
	defer g.confirmer.close()
	var tails sync.WaitGroup
	for i, t := range g.tails {
		tails.Go(func() {
			projections.Follow(ctx, t.shard, tailPace, g.log, func(ctx context.Context) (bool, error) {
				served, err := g.served()
				if err != nil {
					return false, t.rest(ctx)
				}
				return t.step(ctx, served[i].Checkpoint)
			})
		})
	}
	tails.Wait()
	return nil
}

// served returns the cache's checkpoints, or ErrFilling unless it has a build of this store.
func (g *Guard) served() ([]progress, error) {
	served := g.cache.served.Load()
	if served == nil {
		return nil, projections.ErrFilling
	}
	// A build is served only once one store has filled it, so any shard tells whose it is.
	if (*served)[0].Store != g.store {
		return nil, errForeign
	}
	return *served, nil
}

// Serving fails unless the C side's database answers, and has a build of this store for viewers.
func (g *Guard) Serving(ctx context.Context) error {
	if err := projections.Serving(ctx, g.cache.model); err != nil {
		return err
	}
	_, err := g.served()
	return err
}

// Stalled fails while the served build is another store's, or stands still on some shard.
func (g *Guard) Stalled(context.Context) error {
	if g.cache.served.Load() == nil {
		return nil // The projector's lag tells of a model that is filling.
	}
	served, err := g.served()
	for shard, at := range served {
		if still := time.Since(at.since); still > stalledAfter {
			return fmt.Errorf("viewers have had no changes from shard %d for %s, takedowns aside; check that an instance has the projector role, "+
				"and can read the shard and write to the C side's database", shard, still.Round(time.Second))
		}
	}
	return err
}

// Age is the cache's.
func (g *Guard) Age() (time.Duration, bool) { return g.cache.Age() }

// doubt is what a tail has against the archive at an index of a read.
type doubt struct {
	index int
	takedown
}

// Get is Cache.Get without what has been taken down.
func (g *Guard) Get(ctx context.Context, aids ...idgen.AID) ([]*apiv1.PublicArchive, error) {
	// The tails are asked first, because one forgets a takedown as soon as the cache has it.
	_, unfit := g.served()
	var doubts []doubt
	for i, aid := range aids {
		if against := g.tails[aid.Shard(len(g.tails))].against(aid); against != (takedown{}) {
			doubts = append(doubts, doubt{index: i, takedown: against})
		}
	}
	archives, damage := g.cache.Get(ctx, aids...)
	if archives == nil {
		return nil, damage
	}
	if unfit != nil {
		return nil, unfit
	}

	var unsure []int
	for _, d := range doubts {
		switch view := archives[d.index]; {
		case view == nil:
		case eventlog.Version(view.GetVersion()) < d.version:
			archives[d.index] = nil
		case d.unsure:
			unsure = append(unsure, d.index)
		}
	}
	if len(unsure) > 0 {
		if err := g.confirm(ctx, archives, unsure); err != nil {
			return nil, err
		}
	}
	return archives, damage
}

// confirm removes those of the archives at some indexes that their shards say have been taken down.
func (g *Guard) confirm(ctx context.Context, archives []*apiv1.PublicArchive, indexes []int) error {
	byShard := map[idgen.Shard][]int{}
	for _, i := range indexes {
		shard := idgen.AID(archives[i].GetAid()).Shard(len(g.tails))
		byShard[shard] = append(byShard[shard], i)
	}
	for shard, indexes := range byShard {
		var views []viewID
		for _, i := range indexes {
			views = append(views, viewIDOf(archives[i]))
		}
		closed, err := g.confirmer.closed(ctx, shard, views)
		if err != nil && !g.tails[shard].vouchesFor(views) { // The tail may have found meanwhile that the shard is down.
			return err
		}
		for n, i := range indexes {
			if closed[views[n]] {
				archives[i] = nil
			}
		}
	}
	return nil
}
