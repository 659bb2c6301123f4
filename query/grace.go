package query

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	fillGrace = 5 * time.Second
	fillPoll  = 20 * time.Millisecond
)

// grace lets callers wait out the first moments of a model's filling, which for
// a new store is all of it. After those they are refused at once.
type grace struct{ ends atomic.Pointer[time.Time] }

// read calls read again for as long as it fails with projections.ErrFilling within the grace.
func (g *grace) read(ctx context.Context, read func() error) (err error) {
	// If ctx ends first, the last read's error says more than ctx's.
	_ = follow.Until(ctx, fillPoll, nil, func() (done bool, _ error) {
		err = read()
		if err == nil && g.ends.Load() != nil {
			g.ends.Store(nil)
		}
		if !errors.Is(err, projections.ErrFilling) {
			return true, nil
		}
		g.ends.CompareAndSwap(nil, new(time.Now().Add(fillGrace)))
		ends := g.ends.Load()
		return ends != nil && time.Now().After(*ends), nil
	})
	return err
}
