package projections

// Exists reports whether a model may hold the item: a purged archive is gone from them all.
func (i Item) Exists() bool { return i.Archive.Exists() && !i.Purged }
