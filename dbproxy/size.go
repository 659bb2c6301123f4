package dbproxy

// TextBytes returns the size of the texts that the record names. It is known even if they were not read.
func (r Record) TextBytes() int { return r.textBytes }
