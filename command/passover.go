package command

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// maxPassedOver keeps a read within what Vitess returns at once.
const maxPassedOver = 8000

// passedOver remembers the archives whose tasks must wait while legacy is
// the master. They stay at the head of their queues, and would starve the rest.
type passedOver struct {
	mu      sync.Mutex
	byShard map[idgen.Shard]map[idgen.AID]bool
}

func (p *passedOver) add(shard *dbproxy.Shard, aid idgen.AID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byShard == nil {
		p.byShard = map[idgen.Shard]map[idgen.AID]bool{}
	}
	if p.byShard[shard.Number()] == nil {
		p.byShard[shard.Number()] = map[idgen.AID]bool{}
	}
	p.byShard[shard.Number()][aid] = true
}

// on returns those of a shard, and forgets them once its master has changed.
func (p *passedOver) on(ctx context.Context, shard *dbproxy.Shard) (map[idgen.AID]bool, error) {
	p.mu.Lock()
	aids := maps.Clone(p.byShard[shard.Number()])
	p.mu.Unlock()
	if len(aids) == 0 {
		return aids, nil
	}
	m, err := shard.Admission(ctx)
	if err == nil && m.Mode != LegacyMaster {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.byShard, shard.Number())
		clear(aids)
	}
	return aids, err
}

// next returns the first rows of a step's queue on a shard, up to limit, whose tasks need not wait.
func (p *passedOver) next(ctx context.Context, shard *dbproxy.Shard, step string, limit int) ([]dbproxy.Queued[idgen.AID], error) {
	aids, err := p.on(ctx, shard)
	if err != nil {
		return nil, err
	}
	rows, err := Archives(shard).Next(ctx, step, flow.InQueue(flow.Waiting), limit+min(len(aids), maxPassedOver))
	rows = slices.DeleteFunc(rows, func(row dbproxy.Queued[idgen.AID]) bool { return aids[row.ID] })
	return rows[:min(len(rows), limit)], err
}
