package projections_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// keysOnly refuses to scan, since a page of documents has no bound in bytes.
type keysOnly struct{ projections.Model }

func (keysOnly) Scan(context.Context, projections.Checkpoint, idgen.AID, idgen.AID, int) ([]projections.Document, error) {
	return nil, errors.New("the projector reads whole documents")
}

// The shard goes back to before archive 2 was edited, and before 4 and 5 were made.
func TestAShardThatLostHistoryIsMendedInPlace(t *testing.T) {
	eachModel(t, func(t *testing.T, model projections.Model) {
		ctx, u := t.Context(), testenv.SQLite(t)
		store, db := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}), u.Sibling("shard_0")
		pt.Import(t, store, 1, 3, "kept")
		pt.Exec(t, db, "CREATE TABLE earlier AS SELECT * FROM snapshots")
		pt.Import(t, store, 2, 2, "lost")
		pt.Import(t, store, 4, 5, "lost")

		p := &projections.Projector{Shard: store.Shards()[0], Model: keysOnly{model}, Log: testenv.Logger(t)}
		step := func(quota int) (titles []string) {
			t.Helper()
			_, err := p.Step(ctx, quota)
			testenv.OK(t, err)
			docs, err := model.Scan(ctx, p.At(), 0, idgen.MaxAID, 10)
			testenv.OK(t, err)
			for _, doc := range docs {
				titles = append(titles, doc.View.(interface{ GetTitle() string }).GetTitle())
			}
			return titles
		}
		served := projections.Builds{Served: 1, Current: 1}
		testenv.OK(t, model.Arrange(ctx, projections.Builds{}, projections.Builds{Current: 1}))
		testenv.Equal(t, "before the loss", fmt.Sprint(step(10)), "[kept 1 lost 2 kept 3 lost 4 lost 5]")
		testenv.OK(t, model.Arrange(ctx, projections.Builds{Current: 1}, served))
		fresh := p.At().Fresh

		pt.Exec(t, db, append(loseTail, "INSERT OR IGNORE INTO snapshots SELECT * FROM earlier")...)
		testenv.Equal(t, "after a first step", fmt.Sprint(step(1)), "[kept 1 lost 2 kept 3 lost 4 lost 5]")
		token := pt.Import(t, store, 3, 3, "new")
		testenv.Equal(t, "with a change beyond the mending", fmt.Sprint(step(1)), "[kept 1 kept 2 new 3 lost 4 lost 5]")
		all, err := model.Checkpoints(ctx, 1)
		testenv.OK(t, err)
		testenv.Equal(t, "its freshness meanwhile", all[0].Fresh, fresh)
		testenv.Equal(t, "a token is honoured meanwhile", all.Include(token), false)
		testenv.OK(t, projections.Serving(ctx, model))

		testenv.Equal(t, "at the end", fmt.Sprint(step(10)), "[kept 1 kept 2 new 3]")
		testenv.Equal(t, "mended and fresh", p.At().Full() && !p.At().Mending && p.At().Fresh > fresh, true)
		pt.Import(t, store, 4, 4, "again")
		testenv.Equal(t, "with a lost aid used again", fmt.Sprint(step(0)), "[kept 1 kept 2 new 3 again 4]")
	})
}

func TestAnotherStoresModelIsNotServed(t *testing.T) {
	t.Parallel()
	first, _ := oneShard(t)
	runner := embeddedRunner(t, first)
	stop := pt.Run(t, runner.Run)
	pt.Settle(t, first, runner.Model)
	stop()

	second, _ := oneShard(t)
	_, err := (&projections.Projector{Shard: second.Shards()[0], Model: runner.Model, Log: runner.Log}).Step(t.Context(), 0)
	testenv.OK(t, err)
	testenv.Is(t, projections.Serving(t.Context(), runner.Model), projections.ErrFilling)
}

func TestARepairedArchiveIsProjectedAgain(t *testing.T) {
	t.Parallel()
	store, db := oneShard(t)
	runner := embeddedRunner(t, store)
	pt.Run(t, runner.Run)
	pt.Settle(t, store, runner.Model)
	pt.Exec(t, runner.Model.(*list.Embedded).URL(), "DELETE FROM list_rows WHERE aid = 2")
	testenv.Equal(t, "before the repair", held(t, runner.Model), "[1 3 4 5]")

	pt.Exec(t, db, "UPDATE head SET position = 6", fmt.Sprintf(
		"INSERT INTO log (shard, position, kind, aid, version, time, actor, origin, trace, payload) VALUES (0, 6, %d, 2, 1, 1, '', %d, '', x'')",
		eventlog.TypeRepair, eventlog.OriginRecovery))
	pt.Settle(t, store, runner.Model)
	testenv.Equal(t, "after it", held(t, runner.Model), "[1 2 3 4 5]")
}
