package public

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// entryOverhead is about what a decoded archive, or a cached absence, takes beyond its encoding.
const entryOverhead = 600

// Cache answers viewers from memory, and works while Run runs. Misses that
// arrive together are loaded by one query.
type Cache struct {
	model   *Model
	log     *slog.Logger
	entries *otter.Cache[idgen.AID, entry]
	misses  chan *miss
	large   chan struct{} // a semaphore for the calls that load large archives
	loaded  func()        // lets a test hold a load between its read and its store

	// A load holds filling for reading, and an invalidation holds it for writing. So a load
	// that read before a change cannot store its result after that change's invalidation.
	filling sync.RWMutex
	served  atomic.Pointer[servedBuild] // nil while no build is served
	fresh   atomic.Pointer[time.Time]
	// clock returns the present time by the clock that wrote a shard's Checkpoint.Fresh.
	clock func(idgen.Shard) eventlog.Time
}

type entry struct {
	archive *apiv1.PublicArchive // nil if there is none
	size    uint32
	// An entry with either of these is not cached.
	unread  bool // the archive was too large for its load
	damaged bool
}

// NewCache returns a cache of about size bytes.
func NewCache(model *Model, size uint64, log *slog.Logger) *Cache {
	return &Cache{
		model:  model,
		log:    log,
		loaded: func() {},
		clock:  func(idgen.Shard) eventlog.Time { return eventlog.TimeOf(time.Now()) },
		large:  make(chan struct{}, loaders()),
		misses: make(chan *miss, maxMisses),
		entries: otter.Must(&otter.Options[idgen.AID, entry]{
			MaximumWeight: max(size, 1),
			Weigher:       func(_ idgen.AID, e entry) uint32 { return e.size + entryOverhead },
		}),
	}
}

// Get returns the archives in the order asked, with nil for any that is not
// public. They are shared, and must not be changed. If a row is damaged, Get
// returns the other archives together with ErrDamaged, whose cause is DamagedAIDs.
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

	found, err := c.loadShared(ctx, missed)
	if err != nil {
		return nil, err
	}
	large, err := c.loadLarge(ctx, missed, found)
	if err != nil {
		return nil, err
	}
	var damaged DamagedAIDs
	for i, aid := range aids {
		if archives[i] != nil {
			continue
		}
		e := found[aid]
		if e.unread {
			e = large[aid]
		}
		archives[i] = e.archive
		if e.damaged {
			damaged = append(damaged, aid)
		}
	}
	if damaged != nil {
		return archives, ErrDamaged.Because(damaged)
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
	c.followChanges(ctx)
	workers.Wait()
	return nil
}
