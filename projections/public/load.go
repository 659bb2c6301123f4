package public

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

const (
	maxLoad     = 512 // a load takes no more misses once it has this many aids
	maxMisses   = 8192
	loadTimeout = 2 * time.Second
	// A load reads about loadBytes at most. So a load for many callers skips the archives above maxShared, and loadLarge reads those.
	loadBytes = 4 << 20
	maxShared = loadBytes / maxLoad
)

// loaders is how many loads of each kind run at once. With few, more misses share each query's fixed cost.
func loaders() int { return 1 + runtime.GOMAXPROCS(0)/4 }

// ErrOverloaded refuses a read that would have to queue behind too many others.
var ErrOverloaded = &fault.Error{
	Code: fault.Unavailable, Reason: "OVERLOADED", RetryAfter: time.Second,
	Message: "too many reads are waiting; try again shortly",
}

// ErrTooLarge refuses a batch before its archives are loaded, since no reply could hold them.
var ErrTooLarge = fault.New(fault.Invalid, "REPLY_TOO_LARGE", "those archives come to more than %d MiB; ask for half of the ids at a time", loadBytes>>20)

type miss struct {
	aids  []idgen.AID
	found map[idgen.AID]entry
	err   error
	done  chan struct{}
}

// loadShared loads archives together with other callers' misses. Its result is shared with them.
func (c *Cache) loadShared(ctx context.Context, aids []idgen.AID) (map[idgen.AID]entry, error) {
	m := &miss{aids: aids, done: make(chan struct{})}
	select {
	case c.misses <- m:
	default:
		return nil, ErrOverloaded
	}
	select {
	case <-m.done:
		return m.found, m.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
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
		found, err := c.load(ctx, aids, maxShared)
		for _, m := range batch {
			m.found, m.err = found, err
			close(m.done)
		}
	}
}

// loadLarge loads those of the archives that a shared load left unread. Callers take turns, so that few such loads are in memory at once.
func (c *Cache) loadLarge(ctx context.Context, aids []idgen.AID, shared map[idgen.AID]entry) (map[idgen.AID]entry, error) {
	var unread []idgen.AID
	size := 0
	for _, aid := range aids {
		if e := shared[aid]; e.unread {
			unread, size = append(unread, aid), size+int(e.size)
		}
	}
	if len(unread) == 0 {
		return nil, nil //nolint:nilnil // No map is made for the usual miss.
	}
	if len(unread) > 1 && size > loadBytes {
		return nil, ErrTooLarge
	}
	select {
	case c.large <- struct{}{}:
		defer func() { <-c.large }()
	case <-time.After(loadTimeout):
		return nil, ErrOverloaded
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	large := map[idgen.AID]entry{}
	unread = slices.DeleteFunc(unread, func(aid idgen.AID) (hit bool) {
		large[aid], hit = c.entries.GetIfPresent(aid) // An earlier turn may have loaded it.
		return hit
	})
	if len(unread) == 0 {
		return large, nil
	}
	found, err := c.load(ctx, unread, math.MaxInt32)
	maps.Copy(large, found)
	return large, err
}

// load reads archives into the cache. Of one whose document has more than maxSize bytes, it reads only the size.
func (c *Cache) load(ctx context.Context, aids []idgen.AID, maxSize int) (map[idgen.AID]entry, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	c.filling.RLock()
	defer c.filling.RUnlock()

	var (
		found       map[idgen.AID]entry
		aid, size   int64
		counts, doc sql.RawBytes
	)
	decode := func(rows *sql.Rows) error {
		if err := rows.Scan(&aid, &size, &counts, &doc); err != nil {
			return err
		}
		e := entry{size: uint32(size) + uint32(len(counts)), unread: size > int64(maxSize)}
		if !e.unread {
			view, err := row{aid: idgen.AID(aid), counts: counts, doc: doc}.view()
			if err == nil {
				e.archive = view
			} else {
				e.damaged = true
				c.model.damaged.add(idgen.AID(aid))
			}
		}
		found[idgen.AID(aid)] = e
		return nil
	}
	err := c.model.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		found = make(map[idgen.AID]entry, len(aids))
		return []sqldb.Query{sqldb.Select(decode,
			"SELECT aid, LENGTH(doc), counts, CASE WHEN LENGTH(doc) <= ? THEN doc END FROM public_archives"+sqldb.Using("PRIMARY")+
				" WHERE LENGTH(doc) > 0 AND build = ? AND aid IN ?", maxSize, build, sqldb.List(aids))}
	})
	if err != nil {
		return nil, err
	}
	c.loaded()
	for _, aid := range aids {
		if e := found[aid]; !e.unread && !e.damaged {
			c.entries.Set(aid, e)
		}
	}
	return found, nil
}
