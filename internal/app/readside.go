package app

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/verify"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/query"
)

// ReadConfig shapes the read models.
type ReadConfig struct {
	PublicStore sqldb.URL `placeholder:"URL" help:"The C side's database. By default, one beside the control database."`
	CacheMiB    int       `name:"cache-mib" default:"256" help:"Memory for the C side's cache."`
	// NoProjectors leaves the read models to other instances.
	NoProjectors bool `kong:"-"`
}

// ReadSide is the read models.
type ReadSide struct {
	List   list.Engine
	Public *public.Model
}

// A creator waits for the list, so it lingers less than the C side does.
var (
	listPace   = projections.Pace{Poll: 100 * time.Millisecond, Linger: 15 * time.Millisecond}
	publicPace = projections.Pace{Poll: 100 * time.Millisecond, Linger: 50 * time.Millisecond}
)

func (a *App) openReadSide(ctx context.Context) (err error) {
	if a.List, err = list.OpenEmbedded(ctx, sqldb.FileURL(a.dataFile("list.db"))); err != nil {
		return err
	}
	a.onClose(a.List.Close)
	a.project(projections.Runner{Model: a.List, Pace: listPace})
	a.addService(api.Lists(query.NewLists(a.List, len(a.Store.Shards()))))

	if err := a.openPublic(ctx); err != nil {
		return err
	}
	a.addService(api.Verification(verify.New(a.Store, a.List, a.Public)))
	return nil
}

func (a *App) openPublic(ctx context.Context) (err error) {
	if a.Public, err = public.Open(ctx, cmp.Or(a.Config.PublicStore, a.Store.Control().URL().Sibling("public"))); err != nil {
		return err
	}
	a.onClose(a.Public.Close)
	runner := projections.Runner{Model: a.Public, Pace: publicPace}
	if a.Public.DB.URL().Engine() != sqldb.SQLite {
		runner.Leases = a.Leases
	}
	a.project(runner)
	a.addCheck("public", func(ctx context.Context) error {
		_, err := a.Public.Checkpoint(ctx, 0)
		return err
	})

	cache := public.NewCache(a.Public, len(a.Store.Shards()), uint64(max(a.Config.CacheMiB, 0))<<20, a.Log)
	a.addTask("public cache", cache.Run)
	a.addService(api.Public(query.NewViewers(cache)))
	a.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gaojian_public_age_seconds", Help: "How old the C side's answers on this instance can be.",
	}, func() float64 {
		age, _ := cache.Age()
		return age.Seconds()
	}))
	return nil
}

func (a *App) project(runner projections.Runner) {
	if !a.Config.NoProjectors {
		runner.Store, runner.Log = a.Store, a.Log
		a.addTask(string(runner.Model.Name())+" projector", runner.Run)
	}
}
