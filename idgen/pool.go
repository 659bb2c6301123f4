package idgen

import (
	"context"
	"sync"
)

// poolSize bounds the spare aids of a shard. Submits spread evenly, so only a
// caller who aims at one shard makes the others overflow.
const poolSize = 1 << 14

// Pool hands out aids by shard. An aid that hashes elsewhere is kept for its own
// shard, so that the generator's whole rate is usable.
type Pool struct {
	generator Source

	mu    sync.Mutex
	spare [][]AID // by shard
}

// NewPool returns a pool of a generator's ids.
func NewPool(generator Source) *Pool { return &Pool{generator: generator} }

// Take returns an unused aid of one of so many shards.
func (p *Pool) Take(ctx context.Context, shard Shard, shards int) (AID, error) {
	for {
		if aid, ok := p.pop(shard, shards); ok {
			return aid, nil
		}
		id, err := p.generator.Next(ctx)
		if err != nil {
			return 0, err
		}
		p.push(AID(id))
	}
}

func (p *Pool) pop(shard Shard, shards int) (AID, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spare) != shards {
		p.spare = make([][]AID, shards)
	}
	spare := p.spare[shard]
	if len(spare) == 0 {
		return 0, false
	}
	p.spare[shard] = spare[1:]
	return spare[0], true
}

func (p *Pool) push(aid AID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shard := aid.Shard(len(p.spare)); len(p.spare[shard]) < poolSize {
		p.spare[shard] = append(p.spare[shard], aid)
	}
}
