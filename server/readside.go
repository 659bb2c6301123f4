package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/migrations/verify"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/list"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/projections/rebuild"
	"github.com/gaojian/gaojian/query"
)

// ReadConfig shapes the read models.
type ReadConfig struct {
	Search       string        `placeholder:"URL" help:"Elasticsearch or OpenSearch for creators' lists, such as https://user:password@host:9200. By default, SQLite in the data directory."`
	SearchAPIKey string        `name:"search-api-key" placeholder:"KEY" help:"An encoded API key, in place of a user and a password."`
	SearchCA     string        `name:"search-ca" placeholder:"FILE" help:"PEM certificates to trust for --search, in place of the system's."`
	SearchShards int           `default:"8" help:"The number of shards of each new search index; 120 suits a billion archives."`
	PublicStore  sqldb.URL     `placeholder:"URL" help:"The C side's database. By default, one beside the control database."`
	CacheMiB     int           `name:"cache-mib" default:"256" help:"Memory for the C side's cache."`
	VerifyEvery  time.Duration `default:"1h" help:"The rest before each background pass that verifies and repairs; 0 for no passes."`
	VerifyRate   int           `default:"1000" help:"Archives and log entries that a background pass checks a second."`

	SiteConfig `embed:"" group:"Second site"`
}

// ReadSide is the read models.
type ReadSide struct {
	List   list.Engine
	Public *public.Model
	// Lags shows its followers in `gaojian status` and in the metrics.
	Lags *follow.Monitor

	// publicForWriters is Public for whatever changes it.
	publicForWriters projections.Model
	site             api.Site // if this is a second site
}

// A creator waits for the list, so it lingers less than the C side does. A search cluster likes fewer, larger writes.
var (
	listPace   = follow.Pace{Poll: 100 * time.Millisecond, Linger: 15 * time.Millisecond}
	searchPace = follow.Pace{Poll: 100 * time.Millisecond, Linger: 50 * time.Millisecond}
	publicPace = follow.Pace{Poll: 100 * time.Millisecond, Linger: 50 * time.Millisecond}
)

func (a *Instance) openReadSide(ctx context.Context) error {
	lists, err := a.openLists(ctx)
	if err != nil {
		return err
	}
	viewers, err := a.openPublic(ctx)
	if err != nil {
		return err
	}
	directory, err := a.directoryID()
	if err != nil {
		return err
	}

	a.Lags = follow.NewMonitor(a.Store)
	a.Metrics.MustRegister(a.Lags)
	a.Alarms.Add("program", a.Lags.TooOld)
	statistics := a.Stats.Follower(a.Store, a.Log)
	a.Lags.Add(statistics)
	if a.has(API) {
		a.addTask("statistics", statistics.Run)
	}
	rebuilders := map[projections.Name]*rebuild.Rebuilder{}
	var shared, local []projections.Model
	for _, runner := range []*projections.Runner{lists, viewers} {
		model, owner := runner.Model, ""
		if runner.Leases != nil {
			shared = append(shared, model)
		} else {
			local, owner = append(local, model), directory
		}
		rebuilders[model.Name()] = rebuild.New(a.Jobs, a.Store, model, owner, a.Log)
		a.Lags.Add(runner.Follower())
		a.addTaskFor(fillerOf(runner.Leases != nil), string(model.Name())+" projector", runner.Run)
	}
	a.addCheck(string(projections.List), func(ctx context.Context) error { return projections.Serving(ctx, lists.Model) })
	a.addService(api.ReadModels(a.Lags, &a.Alarms, a.Switches, rebuilders))
	a.addService(api.Verification(verify.New(a.Store, command.Kinds(), a.List, a.publicForWriters)))
	return a.openPatrol(shared, local)
}

// runner returns a model's runner; one that instances share at some place works under leases.
func (a *Instance) runner(model projections.Model, pace follow.Pace, hurry *wake.Signal, sharedAt string) *projections.Runner {
	runner := &projections.Runner{Store: a.Store, Model: model, Pace: pace, Hurry: hurry, Log: a.Log, Address: sharedAt}
	if sharedAt != "" {
		runner.Leases = a.Leases
	}
	return runner
}

// openLists prefers the search cluster. An embedded list that is there already serves until that has caught up.
func (a *Instance) openLists(ctx context.Context) (runner *projections.Runner, err error) {
	if a.Config.Search != "" {
		config := elastic.Config{URL: a.Config.Search, APIKey: a.Config.SearchAPIKey, CA: a.Config.SearchCA, Shards: a.Config.SearchShards}
		engine, err := elastic.Open(config, a.Store.Control().ID(), a.Store.Control().Shards)
		if err != nil {
			return nil, err
		}
		a.List, runner = engine, a.runner(engine, searchPace, &engine.Awaited, engine.Address())
	}
	file := sqldb.FileURL(a.dataFile("list.db"))
	if _, err := os.Stat(file.File()); err == nil || runner == nil {
		embedded, err := list.OpenEmbedded(ctx, file)
		if err != nil {
			return nil, err
		}
		if own := a.runner(embedded, listPace, &embedded.Awaited, ""); runner == nil {
			a.List, runner = embedded, own
		} else {
			handover := list.NewHandover(embedded, a.List)
			a.List = handover
			a.addTaskFor(API, "list handover", func(ctx context.Context) error { return handover.Run(ctx, own) })
		}
	}
	a.onClose(a.List.Close)
	a.addService(api.Lists(query.NewLists(a.List, a.Store.Control().Shards)))
	return runner, nil
}

// openCache opens the C side's database, which somebody else fills, and a cache of it.
func (a *Instance) openCache(ctx context.Context, u sqldb.URL) (_ *public.Cache, err error) {
	if a.Public, err = public.Open(ctx, u); err != nil {
		return nil, err
	}
	a.onClose(a.Public.Close)

	cache := public.NewCache(a.Public, uint64(max(a.Config.CacheMiB, 0))<<20, a.Log)
	a.addTask("public cache", cache.Run)
	a.Alarms.Add("public rows", a.Public.Damage)
	a.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gaojian_public_age_seconds", Help: "How old the C side's answers on this instance can be.",
	}, func() float64 {
		age, _ := cache.Age()
		return age.Seconds()
	}))
	return cache, nil
}

func (a *Instance) openPublic(ctx context.Context) (*projections.Runner, error) {
	u := cmp.Or(a.Config.PublicStore, a.Store.Control().URL().Sibling("public"))
	cache, err := a.openCache(ctx, u)
	if err != nil {
		return nil, err
	}
	guard := public.NewGuard(cache, a.Store, a.Log)
	a.addTask("takedowns", guard.Run)
	a.addService(api.Public(query.NewViewers(guard)))
	a.addCheck(string(projections.Public), guard.Serving)
	a.Alarms.Add("public projector", guard.Stalled)
	a.publicForWriters = a.Public
	if !a.Config.PublicStore.IsZero() {
		a.publicForWriters = &public.Owned{Model: a.Public, Control: a.Store.Control()}
	}
	if u.Engine() != sqldb.SQLite {
		return a.runner(a.publicForWriters, publicPace, nil, u.String()), nil
	}
	return a.runner(a.publicForWriters, publicPace, nil, ""), nil
}

// directoryID names the data directory among those of a store's instances, wherever it is moved.
func (a *Instance) directoryID() (string, error) {
	file := a.dataFile("directory.id")
	id, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(id) == 0 {
		id = []byte(strings.ToLower(rand.Text()[:8]))
		err = os.WriteFile(file, id, 0o600)
	}
	return strings.TrimSpace(string(id)), err
}

func (a *Instance) openPatrol(shared, local []projections.Model) error {
	if a.Config.VerifyEvery <= 0 {
		return nil
	} else if a.Config.VerifyRate < 1 {
		return fault.BadField("verify-rate", "must be at least 1; --verify-every=0 turns the passes off")
	}
	patrol := verify.NewPatrol(a.Config.VerifyRate, a.Config.VerifyEvery, a.Log, a.Metrics)
	a.addTaskFor(Projector, "shared verification", func(ctx context.Context) error {
		return a.Leases.Hold(ctx, "verify", func(ctx context.Context, _ control.Token) error {
			return patrol.Run(ctx, verify.New(a.Store, command.Kinds(), shared...), verify.Shared)
		})
	})
	if len(local) > 0 {
		a.addTaskFor(API, "local verification", func(ctx context.Context) error {
			return patrol.Run(ctx, verify.NewForModels(a.Store, local...), verify.Local)
		})
	}
	return nil
}
