package projections_test

import (
	"regexp"
	"testing"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
)

func TestNoCostGrowsWithThePublicModel(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		model, err := public.Open(t.Context(), u)
		testenv.OK(t, err)
		testenv.Close(t, model)
		steadyCosts(t, model, model.DB(), func(change func()) {
			cache := public.NewCache(model, 1<<20, testenv.Logger(t))
			defer pt.Run(t, cache.Run)()
			shown := func(want bool) {
				testenv.Eventually(t, func() error {
					found, err := cache.Get(t.Context(), 5, 6)
					if err == nil && (found[0] != nil) != want {
						return projections.ErrFilling
					}
					return err
				})
			}
			shown(true)
			change()
			shown(false)
		})
	})
}

func TestNoCostGrowsWithTheEmbeddedList(t *testing.T) {
	t.Parallel()
	model, err := list.OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)
	steadyCosts(t, model, model.DB(), func(change func()) { change() })
}

// steadyCosts fills a model, and has around call a change that purges archive 5.
func steadyCosts(t *testing.T, model projections.Model, db *sqldb.DB, around func(change func())) {
	t.Helper()
	pt.Serve(t, model)
	items := make([]projections.Item, testenv.ManyRows)
	for i := range items {
		items[i] = pt.Item(idgen.AID(i+1), 1, "title")
	}
	pt.Put(t, model, items...)

	testenv.SteadyCosts(t, db, regexp.MustCompile(`(FROM|UPDATE) checkpoints |shard = \? LIMIT`), func() {
		at, err := projections.CheckpointOf(t.Context(), model, 0)
		testenv.OK(t, err)
		_, err = model.Scan(t.Context(), at, testenv.ManyRows/2, idgen.MaxAID, 10)
		testenv.OK(t, err)
		_, err = model.Keys(t.Context(), at, testenv.ManyRows/2, idgen.MaxAID, 10)
		testenv.OK(t, err)
		purged := pt.Item(5, 2, "title")
		purged.State = purged.With(func(f *storedpb.Facts) { f.Purged = true })
		around(func() { pt.Put(t, model, purged, pt.Item(6, 2, "edited")) })

		if db.URL().Engine() == sqldb.SQLite { // On MySQL one chunk alone passes for a scan of so few rows.
			testenv.OK(t, projections.Discard(t.Context(), model, at.Build))
			_, err = model.Sweep(t.Context())
			testenv.OK(t, err)
		}
	})
}
