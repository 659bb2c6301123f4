package public

// OnLoaded has each load call hook between reading and storing.
func (c *Cache) OnLoaded(hook func()) { c.loaded = hook }
