package public_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/query"
)

func open(t *testing.T, u sqldb.URL) *public.Model {
	t.Helper()
	model, err := public.Open(t.Context(), u)
	testenv.OK(t, err)
	testenv.Close(t, model)
	return model
}

func cacheOf(t *testing.T, model *public.Model) *public.Cache {
	cache := public.NewCache(model, 1<<20, testenv.Logger(t))
	pt.Run(t, cache.Run)
	return cache
}

// shows waits until the cache gives an archive that version; zero is none.
func shows(t *testing.T, cache *public.Cache, aid idgen.AID, version int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		found, err := cache.Get(t.Context(), aid)
		if err == nil && found[0].GetVersion() != version {
			return fmt.Errorf("archive %d is at version %d, want %d", aid, found[0].GetVersion(), version)
		}
		return err
	})
}

func TestCacheFollowsAnotherInstance(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		writer := open(t, u)
		cache := cacheOf(t, open(t, u))
		_, err := cache.Get(t.Context(), 1)
		testenv.Is(t, err, projections.ErrFilling)

		build := pt.Serve(t, writer)
		shows(t, cache, 1, 0)
		pt.Put(t, writer, pt.Item(1, 1, "open"), pt.Item(2, 1, "open"))
		shows(t, cache, 1, 1)
		shows(t, cache, 2, 1)
		locked := pt.Item(1, 2, "locked")
		locked.State = locked.With(func(f *storedpb.Facts) { f.Locked = true })
		pt.Put(t, writer, locked)
		shows(t, cache, 1, 0)

		// No row says that archive 2 is gone from the next build.
		testenv.OK(t, projections.Discard(t.Context(), writer, build))
		pt.Serve(t, writer)
		shows(t, cache, 2, 0)
	})
}

// A load that stored what it read before a change, after that change's invalidation, would keep it for good.
func TestCacheKeepsNoStaleFill(t *testing.T) {
	t.Parallel()
	model := open(t, testenv.SQLite(t))
	pt.Serve(t, model)
	pt.Put(t, model, pt.Item(1, 1, "old"))
	cache := public.NewCache(model, 1<<20, testenv.Logger(t))
	read, release := make(chan struct{}), make(chan struct{})
	cache.OnLoaded(sync.OnceFunc(func() {
		close(read)
		<-release
	}))
	pt.Run(t, cache.Run)
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = cache.Get(t.Context(), 1) })

	<-read
	pt.Put(t, model, pt.Item(1, 2, "new"))
	time.Sleep(300 * time.Millisecond) // for an invalidation that wrongly does not wait
	close(release)
	reader.Wait()
	shows(t, cache, 1, 2)
}

func TestCacheReportsItsAge(t *testing.T) {
	t.Parallel()
	model := open(t, testenv.SQLite(t))
	viewers := query.NewViewers(cacheOf(t, model))
	pt.Serve(t, model)
	freshen := func(shard idgen.Shard, age time.Duration) {
		at, err := projections.CheckpointOf(t.Context(), model, shard)
		testenv.OK(t, err)
		at.Fresh = eventlog.Time(time.Now().Add(-age).UnixMicro())
		testenv.OK(t, model.Apply(t.Context(), at.Next()))
	}
	between := func(least, most time.Duration) error {
		if age := viewers.Staleness(); age < least || age > most {
			return fmt.Errorf("the age is %s, want %s to %s", age, least, most)
		}
		return nil
	}

	freshen(0, 0)
	freshen(1, time.Hour)
	testenv.Eventually(t, func() error { return between(time.Hour-time.Minute, time.Hour+time.Minute) })
	testenv.Eventually(t, func() error {
		freshen(0, 0)
		freshen(1, 0)
		return between(0, 0)
	})
}

func TestADamagedRowFailsOnlyItsOwnArchive(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx, model := t.Context(), open(t, u)
		pt.Serve(t, model)
		pt.Put(t, model, pt.Item(1, 1, "whole"), pt.Item(2, 1, "garbled"), pt.Item(3, 1, "another's"))
		pt.Exec(t, u, "UPDATE public_archives SET doc = x'ff' WHERE aid = 2", "UPDATE public_archives SET doc = x'0801' WHERE aid = 3")
		viewers := query.NewViewers(cacheOf(t, model))

		batch, err := viewers.BatchGet(ctx, []string{"1,2,3,4"})
		testenv.OK(t, err)
		testenv.Equal(t, "the batch", fmt.Sprint(batch.GetArchives()[0].GetTitle(), batch.GetUnavailableIds(), batch.GetMissingIds()), "whole[2 3] [4]")
		_, err = viewers.Get(ctx, "2")
		testenv.Is(t, err, public.ErrDamaged)
		testenv.Is(t, model.Damage(ctx), public.ErrDamaged)

		pt.Put(t, model, pt.Item(2, 1, "mended"), pt.Item(3, 1, "mended"))
		testenv.OK(t, model.Damage(ctx))
		_, err = viewers.Get(ctx, "2")
		testenv.OK(t, err)
	})
}

func TestALoadIsBoundedByBytes(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		const archives, each = 9, 512 << 10
		model := open(t, u)
		pt.Serve(t, model)
		aids := []idgen.AID{archives + 1}
		pt.Put(t, model, pt.Item(archives+1, 1, "small"))
		for aid := range idgen.AID(archives) {
			pt.Put(t, model, pt.Item(aid+1, 1, strings.Repeat("x", each)))
			aids = append(aids, aid+1)
		}
		cache := public.NewCache(model, 1<<20, testenv.Logger(t))
		var loads atomic.Int32
		cache.OnLoaded(func() { loads.Add(1) })
		pt.Run(t, cache.Run)

		_, err := cache.Get(t.Context(), aids...)
		testenv.Is(t, err, public.ErrTooLarge)
		testenv.Equal(t, "loads before the refusal", loads.Load(), 1)

		aids = aids[:archives/2]
		found, err := cache.Get(t.Context(), aids...)
		testenv.OK(t, err)
		for i, a := range found {
			testenv.Equal(t, "the aid", idgen.AID(a.GetAid()), aids[i])
		}
	})
}
