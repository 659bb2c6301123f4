package public

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

const (
	maxLoad     = 512 // a load takes no more misses once it has this many aids
	maxMisses   = 8192
	loadTimeout = 2 * time.Second
	// entryOverhead is about what a decoded archive, or a cached absence, takes beyond its encoding.
	entryOverhead = 600
)

// loaders is how many loads run at once. With few, more misses share each query's fixed cost.
func loaders() int { return 1 + runtime.GOMAXPROCS(0)/4 }

// ErrOverloaded refuses a read that would have to queue behind too many misses.
var ErrOverloaded = &fault.Error{
	Code: fault.Unavailable, Reason: "OVERLOADED", RetryAfter: time.Second,
	Message: "too many reads are waiting; try again shortly",
}

// Cache answers viewers from memory, and works while Run runs. Misses that
// arrive together are loaded by one query.
type Cache struct {
	model   *Model
	shards  int
	log     *slog.Logger
	entries *otter.Cache[idgen.AID, entry]
	misses  chan *miss
	loaded  func() // lets a test hold a load between its read and its store

	// Loads share filling and invalidation takes it whole, so a load that read
	// before a change cannot store its result after that change's invalidation.
	filling sync.RWMutex
	seen    projections.Checkpoints
	fresh   atomic.Pointer[time.Time]
}

type entry struct {
	archive *apiv1.PublicArchive // nil if there is none
	size    uint32
}

type miss struct {
	aids  []idgen.AID
	found map[idgen.AID]entry
	err   error
	done  chan struct{}
}

// NewCache returns a cache of about size bytes for a store with that many shards.
func NewCache(model *Model, shards int, size uint64, log *slog.Logger) *Cache {
	return &Cache{
		model:  model,
		shards: shards,
		log:    log,
		loaded: func() {},
		misses: make(chan *miss, maxMisses),
		entries: otter.Must(&otter.Options[idgen.AID, entry]{
			MaximumWeight: max(size, 1),
			Weigher:       func(_ idgen.AID, e entry) uint32 { return e.size + entryOverhead },
		}),
	}
}

// Get returns the archives in the order asked, with nil for any that is not
// public. They are shared, and must not be changed.
func (c *Cache) Get(ctx context.Context, aids ...idgen.AID) ([]*apiv1.PublicArchive, error) {
	archives := make([]*apiv1.PublicArchive, len(aids))
	var missed []idgen.AID
	for i, aid := range aids {
		if e, hit := c.entries.GetIfPresent(aid); hit {
			archives[i] = e.archive
		} else {
			missed = append(missed, aid)
		}
	}
	if missed == nil {
		return archives, nil
	}

	m := &miss{aids: missed, done: make(chan struct{})}
	select {
	case c.misses <- m:
	default:
		return nil, ErrOverloaded
	}
	select {
	case <-m.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.err != nil {
		return nil, m.err
	}
	for i, aid := range aids {
		if archives[i] == nil {
			archives[i] = m.found[aid].archive
		}
	}
	return archives, nil
}

// Run loads misses and follows the database's changes until ctx ends.
func (c *Cache) Run(ctx context.Context) error {
	defer c.entries.StopAllGoroutines()
	var workers sync.WaitGroup
	for range loaders() {
		workers.Go(func() { c.serveMisses(ctx) })
	}
	c.follow(ctx)
	workers.Wait()
	return nil
}

func (c *Cache) serveMisses(ctx context.Context) {
	for {
		var batch []*miss
		var aids []idgen.AID
		select {
		case m := <-c.misses:
			batch, aids = append(batch, m), append(aids, m.aids...)
		case <-ctx.Done():
			return
		}
		for more := true; more && len(aids) < maxLoad; {
			select {
			case m := <-c.misses:
				batch, aids = append(batch, m), append(aids, m.aids...)
			default:
				more = false
			}
		}
		found, err := c.load(ctx, aids)
		for _, m := range batch {
			m.found, m.err = found, err
			close(m.done)
		}
	}
}

func (c *Cache) load(ctx context.Context, aids []idgen.AID) (map[idgen.AID]entry, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	c.filling.RLock()
	defer c.filling.RUnlock()

	var found map[idgen.AID]entry
	decode := func(r row) error {
		view, err := r.view()
		found[r.aid] = entry{archive: view, size: uint32(len(r.counts) + len(r.doc))}
		return err
	}
	err := c.model.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		found = make(map[idgen.AID]entry, len(aids))
		return []sqldb.Query{selectOpen(decode, "PRIMARY", "build = ? AND aid IN ?", build, sqldb.List(aids))}
	})
	if err != nil {
		return nil, err
	}
	c.loaded()
	for _, aid := range aids {
		c.entries.Set(aid, found[aid])
	}
	return found, nil
}
