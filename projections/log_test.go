package projections_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// oneShard returns a store whose log has five entries, and its shard's database.
func oneShard(t *testing.T) (*dbproxy.Store, sqldb.URL) {
	t.Helper()
	u := testenv.SQLite(t)
	store := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1})
	pt.Import(t, store, 1, 5, "first")
	return store, u.Sibling("shard_0")
}

// loseTail is what a failover to a replica that had three entries leaves.
var loseTail = []string{
	"DELETE FROM log WHERE position > 3", "DELETE FROM texts WHERE position > 3",
	"DELETE FROM snapshots WHERE position > 3", "UPDATE head SET position = 3",
}

func TestReadLogPagesToTheEnd(t *testing.T) {
	t.Parallel()
	store, _ := oneShard(t)
	var positions []eventlog.Position
	var from eventlog.Mark
	for range 4 {
		page, _, err := follow.ReadLog(t.Context(), store.Shards()[0], from, 2)
		testenv.OK(t, err)
		for _, entry := range page.Entries {
			positions = append(positions, entry.Position)
		}
		from = page.Next
	}
	testenv.Equal(t, "positions", fmt.Sprint(positions), "[1 2 3 4 5]")
	testenv.Equal(t, "the last mark has a check", from.Check != 0, true)
}

func TestReadLogRefusesAGap(t *testing.T) {
	t.Parallel()
	store, db := oneShard(t)
	pt.Exec(t, db, "DELETE FROM log WHERE position = 3")
	if _, _, err := follow.ReadLog(t.Context(), store.Shards()[0], eventlog.Mark{}, 10); err == nil || !strings.Contains(err.Error(), "gap at position 3") {
		t.Fatalf("got %v, want a gap at position 3", err)
	}
}

// Each of these ends a mark's meaning, so the model must take the shard anew, and go on serving meanwhile.
func TestBrokenHistory(t *testing.T) {
	for name, test := range map[string]struct {
		damage   []string
		regrowTo idgen.AID
		want     error
		archives string
	}{
		"new era":                   {append([]string{"UPDATE head SET era = era + 1"}, loseTail...), 0, follow.ErrNewEra, "[1 2 3]"},
		"checkpoint ahead of log":   {loseTail, 0, follow.ErrHistoryLost, "[1 2 3]"},
		"log regrown to the mark":   {loseTail, 12, follow.ErrHistoryLost, "[1 2 3 11 12]"},
		"log regrown past the mark": {loseTail, 13, follow.ErrHistoryLost, "[1 2 3 11 12 13]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, db := oneShard(t)
			runner := embeddedRunner(t, store)
			stop := pt.Run(t, runner.Run)
			pt.Settle(t, store, runner.Model)
			stop()
			before, err := projections.CheckpointOf(t.Context(), runner.Model, 0)
			testenv.OK(t, err)

			pt.Exec(t, db, test.damage...)
			// An instance that never saw the lost entries leaves the checkpoint as the only evidence.
			store = dbproxytest.OpenConfig(t, control.Config{URL: store.Control().URL()})
			runner = &projections.Runner{Store: store, Model: runner.Model, Pace: runner.Pace, Log: runner.Log}
			pt.Import(t, store, 11, test.regrowTo, "second")
			err = follow.Check(t.Context(), store.Shards()[0], before.Mark)
			testenv.Is(t, err, test.want)

			pt.Run(t, runner.Run)
			testenv.Eventually(t, func() error {
				if got := held(t, runner.Model); got != test.archives {
					return fmt.Errorf("the model holds %s, want %s", got, test.archives)
				}
				return projections.Serving(t.Context(), runner.Model)
			})
			head, err := store.Shards()[0].Head(t.Context())
			testenv.OK(t, err)
			after, err := projections.CheckpointOf(t.Context(), runner.Model, 0)
			testenv.OK(t, err)
			testenv.Equal(t, "the build", after.Build, before.Build)
			testenv.Equal(t, "later versions are above the lost ones", head.Era > before.Era, true)
		})
	}
}

func TestAWriterBeginsAnEraBeforeItReusesAPosition(t *testing.T) {
	t.Parallel()
	store, db := oneShard(t)
	pt.Exec(t, db, loseTail...)
	mark, shard := pt.Import(t, store, 11, 11, "second")[0], store.Shards()[0]
	testenv.Equal(t, "the write is in a new era", mark.Era > 0, true)
	testenv.OK(t, shard.ReportLoss(t.Context(), 0))
	testenv.Equal(t, "the era and the losses after a late report", fmt.Sprint(shard.Era(), shard.Losses()), fmt.Sprint(mark.Era, 1))
}

func embeddedRunner(t *testing.T, store *dbproxy.Store) *projections.Runner {
	t.Helper()
	model, err := list.OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)
	return &projections.Runner{Store: store, Model: model, Pace: follow.Pace{Poll: 10 * time.Millisecond}, Log: testenv.Logger(t)}
}

func held(t *testing.T, model projections.Model) string {
	t.Helper()
	at, err := projections.CheckpointOf(t.Context(), model, 0)
	testenv.OK(t, err)
	docs, err := model.Scan(t.Context(), at, 0, idgen.MaxAID, 100)
	testenv.OK(t, err)
	var aids []idgen.AID
	for _, doc := range docs {
		aids = append(aids, doc.AID)
	}
	return fmt.Sprint(aids)
}
