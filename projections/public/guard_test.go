package public_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
)

// all are the archives of a world, which are open at first.
var all = []idgen.AID{1, 2, 3, 4, 5, 6, 7, 8}

// world is a store of one shard, and a C side that has its archives and no projector.
type world struct {
	t     *testing.T
	store *dbproxy.Store
	shard sqldb.URL
	model *public.Model
}

func newWorld(t *testing.T) *world {
	t.Helper()
	u := testenv.SQLite(t)
	w := &world{t: t, store: dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}), shard: u.Sibling("shard_0"), model: open(t, testenv.SQLite(t))}
	pt.Import(t, w.store, 1, idgen.AID(len(all)), "old")
	w.project()
	return w
}

// project runs a projector until it has caught up.
func (w *world) project() {
	runner := &projections.Runner{Store: w.store, Model: w.model, Pace: follow.Pace{Poll: 10 * time.Millisecond}, Log: testenv.Logger(w.t)}
	defer pt.Run(w.t, runner.Run)()
	pt.Settle(w.t, w.store, w.model)
}

// guard returns a guard whose cache runs, and which does not follow the logs yet.
func (w *world) guard() *public.Guard {
	cache := public.NewCache(w.model, 1<<20, testenv.Logger(w.t))
	guard := public.NewGuard(cache, w.store, testenv.Logger(w.t))
	pt.Run(w.t, cache.Run)
	testenv.Eventually(w.t, func() error { return guard.Serving(w.t.Context()) })
	return guard
}

// survivors is what viewers get after takeDown, until a projector runs.
const survivors = "old 7, old 8"

// takeDown closes an archive in each way. Archive 6 reopens with another title, and archive 7 only changes its title.
func (w *world) takeDown() {
	w.t.Helper()
	pt.Do(w.t, w.store, 1, archive.Lock{})
	pt.Do(w.t, w.store, 2, archive.Edit{Input: archive.Input{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}, Mask: []archive.Field{archive.FieldVisibility}})
	pt.Do(w.t, w.store, 3, archive.Delete{})
	pt.Do(w.t, w.store, 4, archive.Delete{}, archive.Purge{})
	pt.Load(w.t, w.store, &apiv1.ImportRow{Aid: 5, Mid: pt.MID, Title: "old 5", State: apiv1.State_STATE_REJECTED},
		&apiv1.ImportRow{Aid: 6, Mid: pt.MID, Title: "old 6", State: apiv1.State_STATE_REJECTED})
	pt.Load(w.t, w.store, &apiv1.ImportRow{Aid: 6, Mid: pt.MID, Title: "new 6", State: apiv1.State_STATE_OPEN},
		&apiv1.ImportRow{Aid: 7, Mid: pt.MID, Title: "new 7", State: apiv1.State_STATE_OPEN})
}

func serves(ctx context.Context, guard *public.Guard, want string) error {
	found, err := guard.Get(ctx, all...)
	var titles []string
	for _, a := range found {
		if a != nil {
			titles = append(titles, a.GetTitle())
		}
	}
	if got := strings.Join(titles, ", "); err == nil && got != want {
		return fmt.Errorf("viewers get %q, want %q", got, want)
	}
	return err
}

func (w *world) await(guard *public.Guard, want string) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error { return serves(w.t.Context(), guard, want) })
}

func (w *world) awaitTakedowns(guard *public.Guard, takedowns int, trusted bool) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		if n, is := guard.FirstShard(); n != takedowns || is != trusted {
			return fmt.Errorf("the guard has %d takedowns, and trusted = %t", n, is)
		}
		return nil
	})
}

const everything = "old 1, old 2, old 3, old 4, old 5, old 6, old 7, old 8"

func TestTakedownsNeedNoProjector(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	guard := w.guard()
	pt.Run(t, guard.Run)
	w.awaitTakedowns(guard, 0, true)
	w.await(guard, everything)

	w.takeDown()
	w.awaitTakedowns(guard, 6, true)
	// With its snapshots out of reach, the shard could not answer a viewer.
	pt.Exec(t, w.shard, "ALTER TABLE snapshots RENAME TO away")
	testenv.OK(t, serves(t.Context(), guard, survivors))
	pt.Exec(t, w.shard, "ALTER TABLE away RENAME TO snapshots")

	w.project()
	w.await(guard, "new 6, new 7, old 8")
	w.awaitTakedowns(guard, 0, true)
}

func TestNothingTakenDownIsServedBeforeTheGuardHasCaughtUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.takeDown()
	testenv.OK(t, serves(t.Context(), w.guard(), survivors))

	guard := w.guard()
	pt.Exec(t, w.shard, "ALTER TABLE snapshots RENAME TO away")
	testenv.Is(t, serves(t.Context(), guard, survivors), dbproxy.ErrDown)
}

func TestAGuardThatIsFullStillHidesEveryTakedown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	guard := w.guard()
	guard.SetRoom(1)
	pt.Run(t, guard.Run)
	pt.Do(w.t, w.store, 8, archive.Lock{})
	w.awaitTakedowns(guard, 1, true)
	w.takeDown()
	w.awaitTakedowns(guard, 1, false)
	testenv.OK(t, serves(t.Context(), guard, "old 7"))

	w.project()
	w.awaitTakedowns(guard, 0, true)
}

func TestTakedownsGetPastWhatWedgesAProjector(t *testing.T) {
	for name, damage := range map[string]string{
		"an entry that cannot be read": "UPDATE log SET payload = x'ff' WHERE position = 9",
		"a gap in the log":             "DELETE FROM log WHERE position = 9",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.takeDown()
			pt.Exec(t, w.shard, damage) // That entry is the lock.
			guard := w.guard()
			pt.Run(t, guard.Run)
			if strings.HasPrefix(damage, "UPDATE") {
				w.awaitTakedowns(guard, 6, true)
			} else {
				time.Sleep(time.Second) // for a guard that wrongly goes on
			}
			testenv.OK(t, serves(t.Context(), guard, survivors))
		})
	}
}

// The shard loses archives 7 and 8, so the locks that follow take positions that the checkpoint has passed.
func TestTakedownsCountInANewEra(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.store.SetSalvage(func(context.Context, *dbproxy.Shard, eventlog.Era, dbproxy.Witness) error {
		t.Error("the guard waits for the salvage")
		return nil
	})
	guard := w.guard()
	pt.Run(t, guard.Run)
	w.awaitTakedowns(guard, 0, true)
	w.await(guard, everything)

	pt.Exec(t, w.shard, "DELETE FROM log WHERE position > 6", "DELETE FROM texts WHERE position > 6",
		"DELETE FROM snapshots WHERE position > 6", "UPDATE head SET position = 6")
	pt.Do(w.t, w.store, 1, archive.Lock{})
	pt.Do(w.t, w.store, 2, archive.Lock{})
	testenv.Equal(t, "the shard has a new era", w.store.Shards()[0].Era() > 0, true)
	w.await(guard, "old 3, old 4, old 5, old 6")
}

func TestAnotherStoresCSideIsNotServed(t *testing.T) {
	t.Parallel()
	w, other := newWorld(t), newWorld(t)
	cache := public.NewCache(other.model, 1<<20, testenv.Logger(t))
	guard := public.NewGuard(cache, w.store, testenv.Logger(t))
	pt.Run(t, cache.Run)
	pt.Run(t, guard.Run)
	testenv.Is(t, serves(t.Context(), guard, ""), projections.ErrFilling)
	testenv.Eventually(t, func() error {
		if err := guard.Stalled(t.Context()); err == nil || !strings.Contains(err.Error(), "another store") {
			return fmt.Errorf("the alarm says: %w", err)
		}
		return nil
	})
	testenv.Is(t, serves(t.Context(), guard, ""), projections.ErrFilling)
	testenv.Is(t, guard.Serving(t.Context()), projections.ErrFilling)
}

func TestTakedownsOutlastARestoredCSide(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	pt.Exec(t, w.model.URL(), "CREATE TABLE old_rows AS SELECT * FROM public_archives", "CREATE TABLE old_checkpoints AS SELECT * FROM checkpoints")
	w.takeDown()
	w.project()
	guard := w.guard()
	pt.Run(t, guard.Run)
	w.awaitTakedowns(guard, 0, true)

	pt.Exec(t, w.model.URL(), "REPLACE INTO public_archives SELECT * FROM old_rows", "REPLACE INTO checkpoints SELECT * FROM old_checkpoints")
	w.await(guard, survivors)
}

func TestAProjectorThatStandsStillRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cache := public.NewCache(w.model, 1<<20, testenv.Logger(t))
	guard := public.NewGuard(cache, w.store, testenv.Logger(t))
	stop := pt.Run(t, cache.Run)
	testenv.Eventually(t, func() error { return guard.Serving(t.Context()) })
	stop()
	testenv.OK(t, guard.Stalled(t.Context()))
	cache.StandStill(time.Minute)
	testenv.Equal(t, "the alarm is raised", guard.Stalled(t.Context()) != nil, true)
}

func TestAnotherKindOfStreamHidesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	pt.OtherKind(t, w.store, 1)
	pt.Do(t, w.store, 8, archive.Lock{})
	guard := w.guard()
	pt.Run(t, guard.Run)
	w.awaitTakedowns(guard, 1, true)
	testenv.OK(t, serves(t.Context(), guard, strings.TrimSuffix(everything, ", old 8")))
}

func TestAShardThatNeedsANewerProgramIsNotServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	guard := w.guard()
	pt.Exec(t, w.shard, "UPDATE head SET min_version = 99")
	// Before the guard has read the head, it asks the shard.
	testenv.Is(t, serves(t.Context(), guard, ""), dbproxy.ErrProgramTooOld)

	pt.Run(t, guard.Run)
	testenv.Eventually(t, func() error {
		if err := guard.Serving(t.Context()); !errors.Is(err, dbproxy.ErrProgramTooOld) {
			return fmt.Errorf("the guard is ready, or says: %w", err)
		}
		return nil
	})
	testenv.Is(t, serves(t.Context(), guard, ""), dbproxy.ErrProgramTooOld)
}
