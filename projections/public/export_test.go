package public

import "time"

// OnLoaded has each load call hook between reading and storing.
func (c *Cache) OnLoaded(hook func()) { c.loaded = hook }

// SetRoom sets how many takedowns each tail remembers. Call it before Run.
func (g *Guard) SetRoom(room int) {
	for _, t := range g.tails {
		t.room = room
	}
}

// FirstTail returns how many takedowns the first shard's tail remembers, and whether viewers rely on it alone.
func (g *Guard) FirstTail() (takedowns int, trusted bool) {
	t := g.tails[0]
	t.change(func() { takedowns = len(t.takedowns) })
	return takedowns, !t.against(0).unsure
}

// StandStill makes the served checkpoints look as if they had stood still for d longer. The cache must not be running.
func (c *Cache) StandStill(d time.Duration) {
	served := *c.served.Load()
	for i := range served {
		served[i].since = served[i].since.Add(-d)
	}
}
