package public

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/events"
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
// is in them. It reports false until each shard has been projected at all.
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
		failing = err != nil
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
	db, asked := c.model.DB, time.Now()
	checkpoints := map[idgen.Shard]projections.Checkpoint{}
	var now events.Time
	if err := db.Read(ctx, projections.SelectCheckpoints(checkpoints), sqldb.Select(sqldb.Into(&now), "SELECT "+db.Now())); err != nil {
		return err
	}

	everything, oldest := c.seen == nil, now
	changed := make([][]idgen.AID, c.shards)
	var queries []sqldb.Query
	for shard := range idgen.Shard(c.shards) {
		at, seen := checkpoints[shard], c.seen[shard]
		oldest = min(oldest, at.Fresh)
		if at.Turn < seen.Turn || at.Refill != seen.Refill {
			everything = true
		} else if at.Turn > seen.Turn {
			queries = append(queries, selectAIDs(&changed[shard], "shard = ? AND turn > ? LIMIT ?", shard, seen.Turn, maxInvalidations))
		}
	}
	if !everything {
		if err := db.Read(ctx, queries...); err != nil {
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
