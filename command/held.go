package command

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// maxPassedOver keeps a read within what Vitess returns at once.
const maxPassedOver = 8000

// held remembers the archives whose tasks must wait while legacy is
// the master. They stay at the head of their queues, and would starve the rest.
type held struct {
	mu      sync.Mutex
	byShard map[idgen.Shard]map[idgen.AID]bool
}

func (h *held) add(shard *dbproxy.Shard, aid idgen.AID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byShard == nil {
		h.byShard = map[idgen.Shard]map[idgen.AID]bool{}
	}
	if h.byShard[shard.Number()] == nil {
		h.byShard[shard.Number()] = map[idgen.AID]bool{}
	}
	h.byShard[shard.Number()][aid] = true
}

// on returns those of a shard, and forgets them once its master has changed.
func (h *held) on(ctx context.Context, shard *dbproxy.Shard) (map[idgen.AID]bool, error) {
	h.mu.Lock()
	aids := maps.Clone(h.byShard[shard.Number()])
	h.mu.Unlock()
	if len(aids) == 0 {
		return aids, nil
	}
	m, err := shard.Admission(ctx)
	if err == nil && m.Mode != LegacyMaster {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.byShard, shard.Number())
		clear(aids)
	}
	return aids, err
}

// unheld returns the first rows of a shard's queue, up to limit, that are not held.
func unheld[T any](ctx context.Context, h *held, shard *dbproxy.Shard, limit int, aidOf func(T) idgen.AID, read func(limit int) ([]T, error)) ([]T, error) {
	aids, err := h.on(ctx, shard)
	if err != nil {
		return nil, err
	}
	rows, err := read(limit + min(len(aids), maxPassedOver))
	rows = slices.DeleteFunc(rows, func(row T) bool { return aids[aidOf(row)] })
	return rows[:min(len(rows), limit)], err
}
