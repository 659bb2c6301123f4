package list

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	handoverPoll = 200 * time.Millisecond
	// The embedded list stands still for no longer than this while the new engine catches up with it.
	handoverPause = 2 * time.Second
)

// Handover is an engine that is taking over from an embedded list. It answers
// from the embedded one until Run has seen it catch up.
type Handover struct {
	Engine

	mu  sync.RWMutex
	old *Embedded // nil once it has been retired
}

// NewHandover returns the engine that goes from old to next. It owns both.
func NewHandover(old *Embedded, next Engine) *Handover { return &Handover{Engine: next, old: old} }

// Run keeps the embedded list projected by its runner until the new engine can take over, and then deletes it.
func (h *Handover) Run(ctx context.Context, old *projections.Runner) error {
	for ctx.Err() == nil {
		projecting, stop := context.WithCancel(ctx)
		var runner sync.WaitGroup
		runner.Go(func() { _ = old.Run(projecting) }) // It returns only when stopped.
		// It fails only when ctx ends, which the loop's condition sees.
		_ = follow.Until(ctx, handoverPoll, nil, func() (bool, error) { return h.catchUp(ctx, old) == nil, nil })
		stop()
		runner.Wait()
		// Nothing that the embedded list has shown lies beyond the heads now.
		if h.catchUp(ctx, old) == nil {
			old.Log.Info("the search cluster has taken over the lists")
			return h.retire(ctx)
		}
	}
	return nil
}

func (h *Handover) catchUp(ctx context.Context, old *projections.Runner) error {
	ctx, cancel := context.WithTimeout(ctx, handoverPause)
	defer cancel()
	heads, err := follow.Heads(ctx, old.Store)
	if err != nil {
		return err
	}
	return h.Engine.Await(ctx, heads)
}

// retire deletes the embedded list, which would otherwise keep text that is purged later.
func (h *Handover) retire(ctx context.Context) error {
	h.mu.Lock()
	old := h.old
	h.old = nil
	h.mu.Unlock()
	return errors.Join(old.Close(), sqldb.Drop(ctx, old.URL()))
}

func (h *Handover) serving() Engine {
	if h.old != nil {
		return h.old
	}
	return h.Engine
}

// Await implements Engine. It asks anew every moment, since the embedded list may have stopped for good.
func (h *Handover) Await(ctx context.Context, cursor eventlog.Cursor) error {
	for {
		h.mu.RLock()
		if h.old == nil {
			h.mu.RUnlock()
			return h.Engine.Await(ctx, cursor)
		}
		moment, cancel := context.WithTimeout(ctx, handoverPoll)
		err := h.old.Await(moment, cursor)
		h.mu.RUnlock()
		expired := moment.Err() != nil
		cancel()
		if err == nil || !expired || ctx.Err() != nil {
			return err
		}
	}
}

// Search implements Engine.
func (h *Handover) Search(ctx context.Context, q Query) (Page, error) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.serving().Search(ctx, q)
}

// Close implements Engine.
func (h *Handover) Close() (err error) {
	if h.old != nil {
		err = h.old.Close()
	}
	return errors.Join(err, h.Engine.Close())
}

// Evict implements projections.Evicter for the new engine.
func (h *Handover) Evict(ctx context.Context, build projections.Build, aids []idgen.AID) error {
	if evicter, ok := h.Engine.(projections.Evicter); ok {
		return evicter.Evict(ctx, build, aids)
	}
	return nil
}
