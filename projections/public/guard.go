package public

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	// maxTakedowns bounds what is remembered of all shards together, at about 100 bytes each.
	maxTakedowns = 1 << 18
	// A projector stores its checkpoint every second, and another instance takes its lease within a few.
	stalledAfter = 15 * time.Second
)

// errForeign refuses viewers until a projector has filled the model anew.
var errForeign = projections.ErrFilling.Because(errors.New("the C side's database was filled from another store; check --public-store, and that an instance has the projector role"))

// Guard answers viewers from a cache, without the archives that were taken down after the cache's checkpoint.
// It follows each shard's log past that checkpoint to learn which those are. Where it is not sure that it has
// read the whole log, it asks the shard about each archive. It only ever hides.
type Guard struct {
	cache     *Cache
	store     *dbproxy.Store
	room      int // for the takedowns of all shards
	takedowns dbproxy.PerShard[takedowns]
	confirmer *confirmer
	log       *slog.Logger
}

// NewGuard returns the guard of a cache that is not running yet.
func NewGuard(cache *Cache, store *dbproxy.Store, log *slog.Logger) *Guard {
	g := &Guard{cache: cache, store: store, room: maxTakedowns, confirmer: newConfirmer(store), log: log}
	g.takedowns.New = func(shard idgen.Shard) *takedowns {
		return &takedowns{shard: store.Shards()[shard], known: map[idgen.AID]takedown{}}
	}
	cache.clock = func(shard idgen.Shard) eventlog.Time {
		if int(shard) >= len(store.Shards()) { // The build is another store's.
			return eventlog.TimeOf(time.Now())
		}
		return g.takedowns.Of(shard).clock()
	}
	return g
}

// Run follows the logs until ctx ends.
func (g *Guard) Run(ctx context.Context) error {
	defer g.confirmer.close()
	follower := follow.Follower{Doing: "reading the takedowns", Store: g.store, Pace: takedownPace, Log: g.log, Start: g.start}
	return follower.Run(ctx)
}

func (g *Guard) start(shard *dbproxy.Shard) follow.Handler {
	t := g.takedowns.Of(shard.Number())
	return func(ctx context.Context) (bool, error) {
		served, err := g.served()
		if err != nil {
			return false, t.idle(ctx)
		}
		return t.step(ctx, served.shards[shard.Number()].Checkpoint, g.room/len(g.store.Shards()))
	}
}

func (g *Guard) shardOf(aid idgen.AID) idgen.Shard { return aid.Shard(len(g.store.Shards())) }

// served returns the cache's build, or ErrFilling unless it has one of this store.
func (g *Guard) served() (*servedBuild, error) {
	served := g.cache.served.Load()
	if served == nil {
		return nil, projections.ErrFilling
	}
	if served.store != g.store.Control().ID() {
		return nil, errForeign
	}
	return served, nil
}

// Serving fails unless the C side's database answers and has a build of this store for viewers, and this program understands every shard.
func (g *Guard) Serving(ctx context.Context) error {
	if err := projections.Serving(ctx, g.cache.model); err != nil {
		return err
	}
	for _, shard := range g.store.Shards() {
		if _, err := g.takedowns.Of(shard.Number()).against(0); err != nil {
			return err
		}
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
	if err != nil {
		return err
	}
	for _, shard := range slices.Sorted(maps.Keys(served.shards)) {
		if still := time.Since(served.shards[shard].since); still > stalledAfter {
			return fmt.Errorf("viewers have had no changes from shard %d for %s, takedowns aside; check that an instance has the projector role, "+
				"and can read the shard and write to the C side's database", shard, still.Round(time.Second))
		}
	}
	return nil
}

// Age is the cache's.
func (g *Guard) Age() (time.Duration, bool) { return g.cache.Age() }

// doubt is a takedown that may hide the archive at an index of a read.
type doubt struct {
	index int
	takedown
}

// Get is Cache.Get without what has been taken down.
func (g *Guard) Get(ctx context.Context, aids ...idgen.AID) ([]*apiv1.PublicArchive, error) {
	// The takedowns are looked up first, because each is forgotten as soon as the cache has it.
	_, unfit := g.served()
	var doubts []doubt
	for i, aid := range aids {
		against, err := g.takedowns.Of(g.shardOf(aid)).against(aid)
		if err != nil {
			return nil, err
		}
		if against != (takedown{}) {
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
		shard := g.shardOf(idgen.AID(archives[i].GetAid()))
		byShard[shard] = append(byShard[shard], i)
	}
	for shard, indexes := range byShard {
		var views []viewID
		for _, i := range indexes {
			views = append(views, viewIDOf(archives[i]))
		}
		closed, err := g.confirmer.closed(ctx, shard, views)
		if err != nil && !g.takedowns.Of(shard).vouchesFor(views) { // The follower may have found meanwhile that the shard is down.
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
