package public

import "time"

// OnLoaded has each load call hook between reading and storing.
func (c *Cache) OnLoaded(hook func()) { c.loaded = hook }

// SetRoom sets how many takedowns the guard remembers. Call it before Run.
func (g *Guard) SetRoom(room int) { g.room = room }

// FirstShard returns how many of the first shard's takedowns are remembered, and whether viewers rely on those alone.
func (g *Guard) FirstShard() (known int, trusted bool) {
	t := g.takedowns.Of(0)
	t.change(func() { known = len(t.known) })
	against, err := t.against(0)
	return known, err == nil && !against.unsure
}

// StandStill makes the served checkpoints look as if they had stood still for d longer. The cache must not be running.
func (c *Cache) StandStill(d time.Duration) {
	served := c.served.Load()
	for shard, at := range served.shards {
		at.since = at.since.Add(-d)
		served.shards[shard] = at
	}
}
