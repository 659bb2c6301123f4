package archive

// Counter is one kind of interaction, and an index into Counts.
type Counter int

// The counters.
const (
	View Counter = iota
	Like
	Coin
	Favorite
	Share
	Reply
	Danmaku
)

var counterNames = [...]string{"view", "like", "coin", "favorite", "share", "reply", "danmaku"}

// String returns the counter's name in the API.
func (c Counter) String() string { return counterNames[c] }

// Counts is an archive's signed interaction totals. One is negative while an
// undo has overtaken the interaction that it undoes.
type Counts [len(counterNames)]int64
