package elastic

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/projections"
)

// An instance looks at the checkpoints and refreshes the index at most this
// often, however many callers wait.
const (
	lookEvery    = 20 * time.Millisecond
	refreshEvery = 200 * time.Millisecond
)

// visibility is what an instance knows to be searchable. A later build includes it too.
type visibility struct {
	known atomic.Pointer[projections.Checkpoints]
	looks singleflight.Group
	next  time.Time // of the next look; only the one in flight uses it
}

func (v *visibility) checkpoints() projections.Checkpoints {
	if known := v.known.Load(); known != nil {
		return *known
	}
	return nil
}

// Await implements list.Engine. Waiters share each look, which outlives any that give up.
func (e *Engine) Await(ctx context.Context, cursor eventlog.Cursor) error {
	for !e.visible.checkpoints().Include(cursor) {
		e.Awaited.Announce()
		look := e.visible.looks.DoChan("", func() (any, error) { return nil, e.look(context.WithoutCancel(ctx)) })
		select {
		case result := <-look:
			if result.Err != nil && !errors.Is(result.Err, projections.ErrOvertaken) {
				return result.Err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// look refreshes the served index if its checkpoints have moved, after which all that they include is searchable.
func (e *Engine) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	v := &e.visible
	time.Sleep(time.Until(v.next))
	v.next = time.Now().Add(lookEvery)

	builds, err := e.Builds(ctx)
	if err != nil {
		return err
	} else if builds.Served == 0 {
		return projections.ErrFilling
	}
	at, err := e.Checkpoints(ctx, builds.Served)
	if err != nil || maps.EqualFunc(at, v.checkpoints(), func(a, b projections.Checkpoint) bool {
		return a.Mark == b.Mark && a.Full() == b.Full()
	}) {
		return err
	}
	v.next = time.Now().Add(refreshEvery)
	if err := e.refresh(ctx, builds.Served); err != nil {
		return err
	}
	v.known.Store(&at)
	return nil
}
