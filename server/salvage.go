package server

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/salvage"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/list"
	"github.com/gaojian/gaojian/projections/public"
)

// addSalvage has this instance close again what its witnesses had seen closed, whenever a shard loses history.
func (a *Instance) addSalvage(legacy salvage.Witness) {
	witnesses := []salvage.Witness{salvage.List(a.Store, a.List)}
	if c := a.Config.ReadConfig; c.Search != "" {
		witnesses = append(witnesses, formerList(a.Store, elastic.Config{URL: c.Search, APIKey: c.SearchAPIKey, CA: c.SearchCA, Shards: c.SearchShards}))
	}
	if a.Config.BrokerURL != "" || a.has(API, Relay) {
		witnesses = append(witnesses, salvage.Broker(a.Relay, a.Broker.Ready()))
	}
	witnesses = append(witnesses, legacy, salvage.Public(a.Store, a.Public))
	service := salvage.New(a.Store, a.Commands, a.Log, witnesses...)
	a.addTask("salvage", service.Run)
	a.Alarms.Add("salvage", service.Stopped)
	a.addService(api.Losses(a.Store.Control()))
}

func formerList(store *dbproxy.Store, cluster elastic.Config) salvage.Witness {
	return salvage.FormerList(store, func(lost control.StoreID) (list.Engine, error) {
		return elastic.Open(cluster, lost, len(store.Shards()))
	})
}

// WitnessConfig locates the read models for a command that runs without a server. Its flags are those of serve.
type WitnessConfig struct {
	Search       string    `placeholder:"URL" help:"The server's search cluster, in which to look for lost changes."`
	SearchAPIKey string    `name:"search-api-key" placeholder:"KEY" help:"An encoded API key for it."`
	SearchCA     string    `name:"search-ca" placeholder:"FILE" help:"PEM certificates to trust for it."`
	PublicStore  sqldb.URL `placeholder:"URL" help:"The server's C side, likewise. By default, the one beside the control database."`
}

// Survey records what the read models know of the changes that some shards lost before an era. It makes no model that is not there.
func (c WitnessConfig) Survey(ctx context.Context, dataDir string, store *dbproxy.Store, era eventlog.Era, shards []*dbproxy.Shard) error {
	dataDir, err := filepath.Abs(dataDir)
	if err != nil {
		return err
	}
	var witnesses []salvage.Witness
	ctl := store.Control()
	if c.Search != "" {
		config := elastic.Config{URL: c.Search, APIKey: c.SearchAPIKey, CA: c.SearchCA, Shards: 1}
		cluster, err := elastic.Open(config, ctl.ID(), ctl.Shards())
		if err != nil {
			return err
		}
		defer cluster.Close()
		witnesses = append(witnesses, salvage.List(store, cluster), formerList(store, config))
	} else if file := sqldb.FileURL(filepath.Join(dataDir, "list.db")); exists(ctx, file) {
		embedded, err := list.OpenEmbedded(ctx, file)
		if err != nil {
			return err
		}
		defer embedded.Close()
		witnesses = append(witnesses, salvage.List(store, embedded))
	}
	if place := cmp.Or(c.PublicStore, ctl.URL().Sibling("public")); exists(ctx, place) {
		model, err := public.Open(ctx, place)
		if err != nil {
			return err
		}
		defer model.Close()
		witnesses = append(witnesses, salvage.Public(store, model))
	}
	for _, shard := range shards {
		err = errors.Join(err, salvage.Survey(ctx, store, shard, era, witnesses...))
	}
	return err
}

// exists reports false only for a database that is known to be missing.
func exists(ctx context.Context, place sqldb.URL) bool {
	db, err := sqldb.Open(ctx, place, sqldb.Options{})
	if err == nil {
		_ = db.Close()
	}
	return !errors.Is(err, sqldb.ErrMissing)
}
