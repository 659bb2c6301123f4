package public

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

const (
	followPoll   = 100 * time.Millisecond
	followLinger = 10 * time.Millisecond
	// With more changes than this on a shard, emptying the cache is cheaper than listing them.
	maxInvalidations = 50_000
)

// progress is the served build's checkpoint of a shard. The cache holds nothing older.
type progress struct {
	projections.Checkpoint
	since time.Time // when this instance first saw it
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
	return (*served)[0].Build
}

func (c *Cache) follow(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		committed := c.model.Committed()
		err := c.invalidate(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Error("the public cache cannot follow changes, and grows stale", "error", err)
		}
		failing = err != nil
		if failing {
			_, _ = c.model.Builds(ctx) // It opens a database that was down at the start, which nothing else here may.
		}
		time.Sleep(followLinger)
		select {
		case <-committed:
		case <-time.After(followPoll):
		case <-ctx.Done():
		}
	}
}

// invalidate drops the entries whose rows changed since it last ran.
func (c *Cache) invalidate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var checkpoints projections.Checkpoints
	err := c.model.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		return []sqldb.Query{projections.SelectCheckpoints(build, &checkpoints)}
	})
	if errors.Is(err, projections.ErrFilling) {
		c.served.Store(nil)
		c.fresh.Store(nil)
		c.drop(nil, true)
		return nil
	} else if err != nil {
		return err
	}

	served, everything := make([]progress, c.shards), true
	if before := c.served.Load(); before != nil {
		copy(served, *before)
		everything = false
	}
	changed := make([][]idgen.AID, c.shards)
	var queries []sqldb.Query
	for shard := range idgen.Shard(c.shards) {
		at, seen := checkpoints[shard], served[shard].Checkpoint
		if at.Turn < seen.Turn || at.Build != seen.Build {
			everything = true
		} else if at.Turn > seen.Turn {
			queries = append(queries, sqldb.Select(sqldb.Append(&changed[shard]),
				"SELECT aid FROM public_archives"+sqldb.Using("public_archives_turn")+" WHERE build = ? AND shard = ? AND turn > ? LIMIT ?",
				at.Build, shard, seen.Turn, maxInvalidations))
		}
		if at != seen {
			served[shard] = progress{Checkpoint: at, since: time.Now()}
		}
	}
	if !everything {
		if err := c.model.Read(ctx, queries...); err != nil {
			return err
		}
	}
	c.drop(changed, everything)
	c.served.Store(&served)
	c.measureAge(served)
	return nil
}

// measureAge finds the time before which the cache has every change. It compares each
// checkpoint with the clock that wrote it, so no two clocks need agree.
func (c *Cache) measureAge(served []progress) {
	var age time.Duration
	for shard, at := range served {
		if at.Fresh == 0 {
			return
		}
		// A clock that is set back must not make a checkpoint that stands still look young.
		age = max(age, c.clock(idgen.Shard(shard)).Std().Sub(at.Fresh.Std()), time.Since(at.since))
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
