package public

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

// With more changes than this on a shard, emptying the cache is cheaper than listing them.
const maxInvalidations = 50_000

var invalidatePace = follow.Pace{Poll: 100 * time.Millisecond, Linger: 10 * time.Millisecond, MaxRetry: 100 * time.Millisecond}

// servedBuild is the build that the cache's answers come from. The cache holds nothing older than its checkpoints.
type servedBuild struct {
	build  projections.Build
	store  control.StoreID // that filled it
	shards map[idgen.Shard]progress
}

type progress struct {
	projections.Checkpoint
	since time.Time // when this instance first saw the checkpoint
}

// Age returns how old the cache's answers can be: every change made before that
// is in them. It reports false while no build is served.
func (c *Cache) Age() (time.Duration, bool) {
	fresh := c.fresh.Load()
	if fresh == nil {
		return 0, false
	}
	return time.Since(*fresh), true
}

// Build returns the build that the cache's answers come from, or zero for none.
func (c *Cache) Build() projections.Build {
	served := c.served.Load()
	if served == nil {
		return 0
	}
	return served.build
}

// followChanges keeps the cache in step with its database until ctx ends.
func (c *Cache) followChanges(ctx context.Context) {
	loop := follow.Loop{Doing: "refreshing the public cache", Pace: invalidatePace, Log: c.log, Changed: c.model.Committed}
	loop.Run(ctx, func(ctx context.Context) (bool, error) {
		err := c.invalidate(ctx)
		if err != nil {
			_, _ = c.model.Builds(ctx) // Builds opens a database that was down at the start, which no other call here does.
		}
		return false, err
	})
}

// invalidate drops the entries whose rows changed since it last ran.
func (c *Cache) invalidate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	checkpoints, err := c.model.ServedCheckpoints(ctx)
	if errors.Is(err, projections.ErrFilling) {
		c.served.Store(nil)
		c.fresh.Store(nil)
		c.drop(nil, true)
		return nil
	} else if err != nil {
		return err
	}

	before := cmp.Or(c.served.Load(), new(servedBuild))
	// A build is served only once one store has filled it, so any shard's checkpoint tells whose it is.
	served := &servedBuild{build: checkpoints[0].Build, store: checkpoints[0].Store, shards: map[idgen.Shard]progress{}}
	everything := served.build != before.build || len(checkpoints) != len(before.shards)
	changed := make([][]idgen.AID, len(checkpoints)) // one list for each query
	var queries []sqldb.Query
	for shard, at := range checkpoints {
		seen := before.shards[shard]
		if at.Turn < seen.Turn { // The database was restored.
			everything = true
		} else if at.Turn > seen.Turn {
			queries = append(queries, sqldb.Select(sqldb.Append(&changed[len(queries)]),
				"SELECT aid FROM public_archives"+sqldb.Using("public_archives_turn")+" WHERE build = ? AND shard = ? AND turn > ? LIMIT ?",
				at.Build, shard, seen.Turn, maxInvalidations))
		}
		if at != seen.Checkpoint {
			seen = progress{Checkpoint: at, since: time.Now()}
		}
		served.shards[shard] = seen
	}
	if !everything {
		if err := c.model.Read(ctx, queries...); err != nil {
			return err
		}
	}
	c.drop(changed, everything)
	c.served.Store(served)
	c.measureAge(served)
	return nil
}

// measureAge finds the time before which the cache has every change. It compares each
// checkpoint with the clock that wrote it, so no two clocks need agree.
func (c *Cache) measureAge(served *servedBuild) {
	if len(served.shards) == 0 {
		return
	}
	var age time.Duration
	for shard, at := range served.shards {
		if at.Fresh == 0 {
			return
		}
		// A clock that is set back must not make a checkpoint that stands still look young.
		age = max(age, c.clock(shard).Std().Sub(at.Fresh.Std()), time.Since(at.since))
	}
	c.fresh.Store(new(time.Now().Add(-age)))
}

func (c *Cache) drop(changed [][]idgen.AID, everything bool) {
	c.filling.Lock()
	defer c.filling.Unlock()
	for _, aids := range changed {
		everything = everything || len(aids) == maxInvalidations
		for _, aid := range aids {
			c.entries.Invalidate(aid)
		}
	}
	if everything {
		c.entries.InvalidateAll()
	}
}
