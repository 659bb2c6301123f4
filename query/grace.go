package query

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/projections"
)

const (
	fillGrace = 5 * time.Second
	fillPoll  = 20 * time.Millisecond
)

// grace lets callers wait out the first moments of a model's filling, which for
// a new store is all of it. After those they are refused at once.
type grace struct{ ends atomic.Pointer[time.Time] }

func (g *grace) read(ctx context.Context, read func() error) error {
	for {
		err := read()
		if !errors.Is(err, projections.ErrFilling) {
			if err == nil && g.ends.Load() != nil {
				g.ends.Store(nil)
			}
			return err
		}
		g.ends.CompareAndSwap(nil, new(time.Now().Add(fillGrace)))
		if ends := g.ends.Load(); ends != nil && time.Now().After(*ends) {
			return err
		}
		if retry.Sleep(ctx, fillPoll) != nil {
			return err
		}
	}
}
