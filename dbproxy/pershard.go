package dbproxy

import (
	"sync"

	"github.com/gaojian/gaojian/idgen"
)

// PerShard keeps a value for each shard, whatever shards there come to be. The zero value is ready to use.
type PerShard[T any] struct {
	// New makes a shard's value when it is first asked for. If it is nil, that is a zero T.
	New func(idgen.Shard) *T

	mu     sync.RWMutex
	values map[idgen.Shard]*T
}

// Of returns a shard's value.
func (p *PerShard[T]) Of(shard idgen.Shard) *T {
	p.mu.RLock()
	value := p.values[shard]
	p.mu.RUnlock()
	if value != nil {
		return value
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values = map[idgen.Shard]*T{}
	}
	switch {
	case p.values[shard] != nil:
	case p.New != nil:
		p.values[shard] = p.New(shard)
	default:
		p.values[shard] = new(T)
	}
	return p.values[shard]
}
