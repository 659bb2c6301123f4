package rebuild_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/projections/rebuild"
)

// wedged is a model that, while it is stuck, takes batches only for the served build.
type wedged struct {
	projections.Model
	stuck    atomic.Bool
	swapping func() // runs just before a build becomes current
}

func (w *wedged) Arrange(ctx context.Context, from, to projections.Builds) error {
	if from.Next != 0 && to.Current == from.Next {
		w.swapping()
	}
	return w.Model.Arrange(ctx, from, to)
}

func (w *wedged) Apply(ctx context.Context, batch projections.Batch) error {
	builds, err := w.Builds(ctx)
	if err == nil && w.stuck.Load() && batch.Build != builds.Served {
		return projections.ErrOvertaken
	}
	return w.Model.Apply(ctx, batch)
}

func TestASwapThatCannotEndLeavesTheServedBuildRunning(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), testenv.Logger(t)
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	pt.Import(t, store, 1, 3, "old")
	plain, err := public.Open(ctx, testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, plain)
	model := &wedged{Model: plain}
	model.swapping = sync.OnceFunc(func() {
		model.stuck.Store(true)
		pt.Import(t, store, 4, 4, "just before the swap")
	})
	runner := &projections.Runner{Store: store, Model: model, Pace: follow.Pace{Poll: 10 * time.Millisecond}, Log: log}
	pt.Run(t, runner.Run)
	pt.Settle(t, store, model)
	old := buildsOf(t, model).Served

	leases := store.Control().Leases("test", log)
	board := job.NewBoard(store.Control(), leases, log)
	rebuilder := rebuild.New(board, store, model, "", log)
	pt.Run(t, leases.Run)
	pt.Run(t, board.Run)
	j, err := rebuilder.Start(ctx, 0)
	testenv.OK(t, err)
	eventually(t, "the swap begins", func() bool { return buildsOf(t, model).Current != old })
	pt.Import(t, store, 5, 5, "during the swap")
	pt.Settle(t, store, model)
	testenv.Equal(t, "the served build", buildsOf(t, model).Served, old)
	eventually(t, "the job says why", func() bool {
		j, err = board.Get(ctx, j.Name)
		return err == nil && strings.Contains(j.Problem, "the old one goes on serving")
	})

	model.stuck.Store(false)
	eventually(t, "the job ends", func() bool {
		j, err = board.Get(ctx, j.Name)
		return err == nil && j.Status == job.Done
	})
	testenv.Equal(t, "the old build is served", buildsOf(t, model).Served == old, false)
}

// unswappable is a model that never gets to serve another build, although that build takes batches.
type unswappable struct{ projections.Model }

func (u unswappable) Arrange(ctx context.Context, from, to projections.Builds) error {
	if from.Served != 0 && to.Served != from.Served {
		return projections.ErrOvertaken
	}
	return u.Model.Arrange(ctx, from, to)
}

func TestTheRunnerReturnsToTheServedBuildWithNoJobRunning(t *testing.T) {
	t.Parallel()
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	model, err := public.Open(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)
	runner := &projections.Runner{Store: store, Model: unswappable{model}, Pace: follow.Pace{Poll: 10 * time.Millisecond}, Log: testenv.Logger(t)}
	pt.Run(t, runner.Run)
	pt.Settle(t, store, model)

	before := buildsOf(t, model)
	testenv.OK(t, model.Arrange(t.Context(), before, projections.Builds{Served: before.Served, Current: projections.NewBuild()}))
	pt.Import(t, store, 1, 1, "during the swap")
	pt.Settle(t, store, model)
	testenv.Equal(t, "the served build", buildsOf(t, model).Served, before.Served)
}
