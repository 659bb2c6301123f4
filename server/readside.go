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

func (in *Instance) openReadSide(ctx context.Context) error {
	lists, err := in.openLists(ctx)
	if err != nil {
		return err
	}
	viewers, err := in.openPublic(ctx)
	if err != nil {
		return err
	}
	directory, err := in.directoryID()
	if err != nil {
		return err
	}

	in.Lags = follow.NewMonitor(in.Store)
	in.Metrics.MustRegister(in.Lags)
	in.Alarms.Add("program", in.Lags.TooOld)
	statistics := in.Stats.Follower(in.Store, in.Log)
	in.Lags.Add(statistics)
	if in.has(API) {
		in.addTask("statistics", statistics.Run)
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
		rebuilders[model.Name()] = rebuild.New(in.Jobs, in.Store, model, owner, in.Log)
		in.Lags.Add(runner.Follower())
		in.addTaskFor(fillerOf(runner.Leases != nil), string(model.Name())+" projector", runner.Run)
	}
	in.addCheck(string(projections.List), func(ctx context.Context) error { return projections.Serving(ctx, lists.Model) })
	in.addService(api.ReadModels(in.Lags, &in.Alarms, in.Switches, rebuilders))
	in.addService(api.Verification(verify.New(in.Store, command.Kinds(), in.List, in.publicForWriters).WithMedia(in.Media)))
	return in.openPatrol(shared, local)
}

// runner returns a model's runner; one that instances share at some place works under leases.
func (in *Instance) runner(model projections.Model, pace follow.Pace, hurry *wake.Signal, sharedAt string) *projections.Runner {
	runner := &projections.Runner{Store: in.Store, Model: model, Pace: pace, Hurry: hurry, Log: in.Log, Address: sharedAt}
	if sharedAt != "" {
		runner.Leases = in.Leases
	}
	return runner
}

// openLists prefers the search cluster. An embedded list that is there already serves until that has caught up.
func (in *Instance) openLists(ctx context.Context) (runner *projections.Runner, err error) {
	if in.Config.Search != "" {
		config := in.Config.searchCluster()
		engine, err := elastic.Open(config, in.Store.Control().ID(), in.Store.Control().Shards)
		if err != nil {
			return nil, err
		}
		in.List, runner = engine, in.runner(engine, searchPace, &engine.Awaited, engine.Address())
	}
	file := sqldb.FileURL(in.dataFile("list.db"))
	if _, err := os.Stat(file.File()); err == nil || runner == nil {
		embedded, err := list.OpenEmbedded(ctx, file)
		if err != nil {
			return nil, err
		}
		if own := in.runner(embedded, listPace, &embedded.Awaited, ""); runner == nil {
			in.List, runner = embedded, own
		} else {
			handover := list.NewHandover(embedded, in.List)
			in.List = handover
			in.addTaskFor(API, "list handover", func(ctx context.Context) error { return handover.Run(ctx, own) })
		}
	}
	in.onClose(in.List.Close)
	in.addService(api.Lists(query.NewLists(in.List, in.Store.Control().Shards)))
	return runner, nil
}

// openCache opens the C side's database, which somebody else fills, and a cache of it.
func (in *Instance) openCache(ctx context.Context, u sqldb.URL) (_ *public.Cache, err error) {
	if in.Public, err = public.Open(ctx, u); err != nil {
		return nil, err
	}
	in.onClose(in.Public.Close)

	cache := public.NewCache(in.Public, uint64(max(in.Config.CacheMiB, 0))<<20, in.Log)
	in.addTask("public cache", cache.Run)
	in.Alarms.Add("public rows", in.Public.Damage)
	in.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gaojian_public_age_seconds", Help: "How old the C side's answers on this instance can be.",
	}, func() float64 {
		age, _ := cache.Age()
		return age.Seconds()
	}))
	return cache, nil
}

func (in *Instance) openPublic(ctx context.Context) (*projections.Runner, error) {
	u := cmp.Or(in.Config.PublicStore, in.Store.Control().URL().Sibling("public"))
	cache, err := in.openCache(ctx, u)
	if err != nil {
		return nil, err
	}
	guard := public.NewGuard(cache, in.Store, in.Log)
	in.addTask("takedowns", guard.Run)
	viewers := query.NewViewers(guard)
	in.addService(api.Public(viewers))
	in.transfers = append(in.transfers, api.Files(in.Media, viewers, query.NewArchives(in.Store)))
	in.addCheck(string(projections.Public), guard.Serving)
	in.Alarms.Add("public projector", guard.Stalled)
	in.publicForWriters = in.Public
	if !in.Config.PublicStore.IsZero() {
		in.publicForWriters = &public.Owned{Model: in.Public, Control: in.Store.Control()}
	}
	if u.Engine() != sqldb.SQLite {
		return in.runner(in.publicForWriters, publicPace, nil, u.String()), nil
	}
	return in.runner(in.publicForWriters, publicPace, nil, ""), nil
}

// directoryID names the data directory among those of a store's instances, wherever it is moved.
func (in *Instance) directoryID() (string, error) {
	file := in.dataFile("directory.id")
	id, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(id) == 0 {
		id = []byte(strings.ToLower(rand.Text()[:8]))
		err = os.WriteFile(file, id, 0o600)
	}
	return strings.TrimSpace(string(id)), err
}

func (in *Instance) openPatrol(shared, local []projections.Model) error {
	if in.Config.VerifyEvery <= 0 {
		return nil
	} else if in.Config.VerifyRate < 1 {
		return fault.BadField("verify-rate", "must be at least 1; --verify-every=0 turns the passes off")
	}
	patrol := verify.NewPatrol(in.Config.VerifyRate, in.Config.VerifyEvery, in.Log, in.Metrics)
	in.addTaskFor(Projector, "shared verification", func(ctx context.Context) error {
		return in.Leases.Do(ctx, "verify", func(ctx context.Context, _ control.Token) error {
			return patrol.Run(ctx, verify.New(in.Store, command.Kinds(), shared...), verify.Shared)
		})
	})
	if len(local) > 0 {
		in.addTaskFor(API, "local verification", func(ctx context.Context) error {
			return patrol.Run(ctx, verify.NewForModels(in.Store, local...), verify.Local)
		})
	}
	return nil
}
