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

// Age returns how old the cache's answers can be: every change made before that
// is in them. It reports false while no build is served.
func (c *Cache) Age() (time.Duration, bool) {
	fresh := c.fresh.Load()
	if fresh == nil {
		return 0, false
	}
	return time.Since(*fresh), true
}

func (c *Cache) follow(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		committed := c.model.Committed()
		err := c.invalidate(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Error("the public cache cannot follow changes, and grows stale", "error", err)
		}
		if failing = err != nil; failing {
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
	var (
		asked       = time.Now()
		checkpoints projections.Checkpoints
	)
	err := c.model.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		return []sqldb.Query{projections.SelectCheckpoints(build, &checkpoints)}
	})
	if errors.Is(err, projections.ErrFilling) {
		c.drop(nil, true)
		c.seen = nil
		c.fresh.Store(nil)
		return nil
	} else if err != nil {
		return err
	}

	now, err := c.model.Now(ctx)
	if err != nil {
		return err
	}
	everything, oldest := c.seen == nil, now
	changed := make([][]idgen.AID, c.shards)
	var queries []sqldb.Query
	for shard := range idgen.Shard(c.shards) {
		at, seen := checkpoints[shard], c.seen[shard]
		oldest = min(oldest, at.Fresh)
		if at.Turn < seen.Turn || at.Build != seen.Build {
			everything = true
		} else if at.Turn > seen.Turn {
			queries = append(queries, sqldb.Select(sqldb.Append(&changed[shard]),
				"SELECT aid FROM public_archives"+sqldb.Using("public_archives_turn")+" WHERE build = ? AND shard = ? AND turn > ? LIMIT ?",
				at.Build, shard, seen.Turn, maxInvalidations))
		}
	}
	if !everything {
		if err := c.model.Read(ctx, queries...); err != nil {
			return err
		}
	}
	c.drop(changed, everything)

	c.seen = checkpoints
	if oldest != 0 {
		// Only a difference of database times is taken, so this machine's clock may be wrong.
		c.fresh.Store(new(asked.Add(oldest.Std().Sub(now.Std()))))
	}
	return nil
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
