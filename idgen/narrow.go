package idgen

import (
	"context"
	"slices"
)

// The ends of the ids that a legacy database issues. Wide ids begin above both.
const (
	MaxSigned32   = 1<<31 - 1
	MaxUnsigned32 = minID - 1
)

// Source makes ids that it has never made before.
type Source interface {
	Next(ctx context.Context) (int64, error)
}

// Term rises with each step of the adoption of a legacy database. It fences out
// whoever slept through one, and the narrow ids that they hold.
type Term int64

// Rollout says which creators get wide ids in place of narrow ones.
type Rollout struct {
	Percent int   `json:"percent"`
	MIDs    []MID `json:"mids,omitempty"` // sorted
}

// Wide reports whether a creator gets wide ids. Raising the percentage only adds creators.
func (r Rollout) Wide(mid MID) bool {
	_, listed := slices.BinarySearch(r.MIDs, mid)
	return listed || r.Percent == 100 || mid > 0 && int(ShardOf(mid, 100)) < r.Percent
}

// Range is the ids from Next up to and including Last.
type Range struct {
	Next int64 `json:"next"`
	Last int64 `json:"last"`
}

// Left returns how many ids the range holds.
func (r Range) Left() int64 { return max(r.Last-r.Next+1, 0) }

// Counter is a Source of consecutive ids, from ranges that it leases as it needs them.
type Counter struct {
	lease func(context.Context) (Range, error)
	held  chan Range // holds one, which is also the lock
}

// NewCounter returns a counter whose lease gives ranges that are not empty and never overlap.
func NewCounter(lease func(context.Context) (Range, error)) *Counter {
	c := &Counter{lease: lease, held: make(chan Range, 1)}
	c.held <- Range{Next: 1}
	return c
}

// Next implements Source.
func (c *Counter) Next(ctx context.Context) (int64, error) {
	var held Range
	select {
	case held = <-c.held:
		defer func() { c.held <- held }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if held.Left() == 0 {
		leased, err := c.lease(ctx)
		if err != nil {
			return 0, err
		}
		held = leased
	}
	held.Next++
	return held.Next - 1, nil
}
