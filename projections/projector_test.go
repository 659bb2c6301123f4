package projections_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
)

func TestCopyingAndFollowingInterleave(t *testing.T) {
	t.Parallel()
	store, _ := oneShard(t)
	model := embeddedRunner(t, store).Model.(*list.Embedded)
	current := projections.Builds{Current: 1}
	testenv.OK(t, model.Arrange(t.Context(), projections.Builds{}, current))
	step := func(quota int) projections.Checkpoint {
		// A new projector each time, as after a crash.
		p := &projections.Projector{Shard: store.Shards()[0], Model: model, Log: testenv.Logger(t)}
		_, err := p.Step(t.Context(), quota)
		testenv.OK(t, err)
		return p.At()
	}

	step(2)
	pt.Import(t, store, 1, 6, "second")
	testenv.Equal(t, "full after two of six", step(0).Full(), false)
	testenv.Equal(t, "archives", held(t, model), "[1 2]")
	_, err := model.Search(t.Context(), list.Query{Filter: list.Filter{MID: pt.MID}, Key: list.CreatedAt})
	testenv.Is(t, err, projections.ErrFilling)

	last := step(100)
	testenv.Equal(t, "full", last.Full(), true)
	testenv.Equal(t, "copied", last.Copied, 6)
	docs, err := model.Scan(t.Context(), last, 0, idgen.MaxAID, 100)
	testenv.OK(t, err)
	for i, doc := range docs {
		testenv.Equal(t, "title", doc.View.(*apiv1.Archive).GetTitle(), fmt.Sprint("second ", i+1))
	}
}

func eachModel(t *testing.T, test func(*testing.T, projections.Model)) {
	publicOn := func(at func(testing.TB) sqldb.URL) func(*testing.T) projections.Model {
		return func(t *testing.T) projections.Model {
			model, err := public.Open(t.Context(), at(t))
			testenv.OK(t, err)
			testenv.Close(t, model)
			return model
		}
	}
	for name, open := range map[string]func(*testing.T) projections.Model{
		"embedded":      func(t *testing.T) projections.Model { return embeddedRunner(t, nil).Model },
		"public sqlite": publicOn(testenv.SQLite),
		"public mysql":  publicOn(testenv.MySQL),
		"search":        func(t *testing.T) projections.Model { return elastictest.Open(t, control.StoreID(rand.Text())) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// Every model turns away a batch whose turn was taken or whose build was retired, and sweeps that build.
func TestTurnsAndBuilds(t *testing.T) {
	eachModel(t, func(t *testing.T, model projections.Model) {
		ctx := t.Context()
		build := pt.Serve(t, model)
		stale, err := projections.CheckpointOf(ctx, model, 0)
		testenv.OK(t, err)
		pt.Put(t, model, pt.Item(1, 1, "a"))
		testenv.Is(t, model.Apply(ctx, stale.Next()), projections.ErrOvertaken)

		from := projections.Builds{Served: build, Current: build}
		results := make([]error, 4)
		var racers sync.WaitGroup
		for i := range results {
			racers.Go(func() {
				results[i] = model.Arrange(ctx, from, projections.Builds{Served: build, Current: build, Next: projections.NewBuild()})
			})
		}
		racers.Wait()
		results = slices.DeleteFunc(results, func(err error) bool { return errors.Is(err, projections.ErrOvertaken) })
		testenv.Equal(t, "the racers that were not overtaken", fmt.Sprint(results), "[<nil>]")

		fresh, err := projections.CheckpointOf(ctx, model, 0)
		testenv.OK(t, err)
		testenv.OK(t, projections.Discard(ctx, model, build))
		testenv.Is(t, model.Apply(ctx, fresh.Next(pt.Item(2, 1, "b"))), projections.ErrOvertaken)
		testenv.Is(t, projections.Serving(ctx, model), projections.ErrFilling)
		for more := true; more; {
			more, err = model.Sweep(ctx)
			testenv.OK(t, err)
		}
		if docs, err := model.Scan(ctx, fresh, 0, idgen.MaxAID, 10); len(docs) > 0 || err != nil && !errors.Is(err, projections.ErrOvertaken) {
			t.Errorf("the swept build gives %v, %v", docs, err)
		}
	})
}

// weighed notes the most text in any batch.
type weighed struct {
	projections.Model
	most int
}

func (w *weighed) Apply(ctx context.Context, batch projections.Batch) error {
	size := 0
	for _, item := range batch.Items {
		size += proto.Size(item.Content)
	}
	w.most = max(w.most, size)
	return w.Model.Apply(ctx, batch)
}

func TestBatchesAreBoundedByBytes(t *testing.T) {
	t.Parallel()
	const archives, each = 300, 40_000
	store, _ := oneShard(t)
	model := &weighed{Model: embeddedRunner(t, store).Model}
	testenv.OK(t, model.Arrange(t.Context(), projections.Builds{}, projections.Builds{Current: 1}))
	p := &projections.Projector{Shard: store.Shards()[0], Model: model, Log: testenv.Logger(t)}

	for _, letter := range []string{"𠮷", "𠮶"} { // The first are copied, and the second follow from the log.
		rows := make([]*apiv1.ImportRow, archives)
		for i := range rows {
			rows[i] = &apiv1.ImportRow{Aid: int64(i + 1), Mid: pt.MID, Title: letter, Description: strings.Repeat(letter, each/len(letter))}
		}
		pt.Load(t, store, rows...)
		for more := true; more; {
			var err error
			more, err = p.Step(t.Context(), projections.CopySize)
			testenv.OK(t, err)
		}
		docs, err := model.Scan(t.Context(), p.At(), 0, idgen.MaxAID, archives+1)
		testenv.OK(t, err)
		docs = slices.DeleteFunc(docs, func(d projections.Document) bool { return d.View.(*apiv1.Archive).GetTitle() != letter })
		testenv.Equal(t, "documents that are up to date", len(docs), archives)
		testenv.Equal(t, "a batch held under half of the text", model.most < archives*each/2, true)
	}
}

func TestATokenCoversImportedCounts(t *testing.T) {
	t.Parallel()
	store, _ := oneShard(t)
	runner := embeddedRunner(t, store)
	stop := pt.Run(t, runner.Run)
	pt.Settle(t, store, runner.Model)
	stop()

	row := &apiv1.ImportRow{Aid: 1, Mid: pt.MID, Title: "first 1", Counts: &apiv1.Counts{View: 9}}
	tokens, lists := []eventlog.Cursor{pt.Load(t, store, row), pt.Load(t, store, row)}, runner.Model.(*list.Embedded)
	at, err := projections.CheckpointOf(t.Context(), lists, 0)
	testenv.OK(t, err)
	for _, token := range tokens {
		testenv.Equal(t, "the log has the token's position", at.Position >= token[0].Position, true)
		testenv.Equal(t, "included before the counts are", projections.Checkpoints{0: at}.Include(token), false)
	}
	pt.Run(t, runner.Run)
	testenv.OK(t, lists.Await(t.Context(), tokens[0]))
	page, err := lists.Search(t.Context(), list.Query{Filter: list.Filter{MID: pt.MID}, Tab: apiv1.Tab_TAB_ALL, Key: "view", Descending: true, Limit: 1})
	testenv.OK(t, err)
	testenv.Equal(t, "views", page.Archives[0].GetCounts().GetView(), 9)
}

func TestLag(t *testing.T) {
	t.Parallel()
	store, db := oneShard(t)
	runner, monitor := embeddedRunner(t, store), follow.NewMonitor(store)
	monitor.Add(runner.Follower())
	if lag := monitor.Measure(t.Context())[0]; lag.Known || lag.Problem == nil {
		t.Errorf("an empty model has the lag %+v", lag)
	}
	stop := pt.Run(t, runner.Run)
	pt.Settle(t, store, runner.Model)
	stop()
	testenv.Equal(t, "lag", monitor.Measure(t.Context())[0], follow.Lag{Follower: "list", Known: true})

	pt.Import(t, store, 6, 8, "unread")
	pt.Exec(t, db, "UPDATE log SET time = time - 60000000 WHERE position = 6", "UPDATE log SET payload = x'ff' WHERE position = 7")
	pt.Run(t, runner.Run)
	testenv.Eventually(t, func() error {
		if lag := monitor.Measure(t.Context())[0]; lag.Entries != 3 || lag.Age < time.Minute || lag.Problem == nil {
			return fmt.Errorf("a projector that is stuck on an entry has the lag %+v", lag)
		}
		return nil
	})
}
