package projections_test

import (
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

func TestASwapGoesOnWhileTheNewBuildCatchesUp(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 4})
	pt.Import(t, store, 1, 40, "title")
	model := embeddedRunner(t, store).Model
	old, fresh := pt.Serve(t, model), projections.NewBuild()
	testenv.OK(t, model.Arrange(ctx, projections.Builds{Served: old, Current: old}, projections.Builds{Served: old, Current: fresh}))

	tend := projections.Tender(store, model)
	testenv.OK(t, tend(ctx, 0))
	for _, shard := range store.Shards() {
		_, err := (&projections.Projector{Shard: shard, Model: model, Log: testenv.Logger(t)}).Step(ctx, projections.CopySize)
		testenv.OK(t, err)
		testenv.OK(t, tend(ctx, projections.SwapPatience/3))
	}
	builds, err := model.Builds(ctx)
	testenv.OK(t, err)
	testenv.Equal(t, "the served build", builds.Served, fresh)
}
