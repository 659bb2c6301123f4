package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/backup"
	"github.com/gaojian/gaojian/migrations/salvage"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/list"
	"github.com/gaojian/gaojian/projections/public"
)

// addSalvage has this instance guard against a shard's loss of history. It then asks the read models, the broker and
// any legacy database which archives they had seen hidden from viewers, and hides those again.
func (in *Instance) addSalvage(legacy salvage.Witness) {
	witnesses := []salvage.Witness{salvage.List(in.Store, in.List)}
	if in.Config.Search != "" {
		witnesses = append(witnesses, formerList(in.Store, in.Config.searchCluster()))
	}
	if in.Config.BrokerURL != "" || in.has(API, Relay) {
		witnesses = append(witnesses, salvage.Broker(in.Relay, in.Broker.Ready()))
	}
	witnesses = append(witnesses, legacy, salvage.Public(in.Store, in.Public))
	service := salvage.New(in.Store, in.Commands, in.Log, witnesses...)
	in.addTask("salvage", service.Run)
	in.Alarms.Add("salvage", service.Stopped)
	in.addService(api.Losses(in.Store.Control()))
}

func (c ReadConfig) searchCluster() elastic.Config {
	return elastic.Config{URL: c.Search, APIKey: c.SearchAPIKey, CA: c.SearchCA, Shards: c.SearchShards}
}

func formerList(store *dbproxy.Store, cluster elastic.Config) salvage.Witness {
	return salvage.FormerList(store, func(lost control.StoreID) (list.Engine, error) {
		return elastic.Open(cluster, lost, store.Control().Shards)
	})
}

// ModelsConfig locates the read models for a command that runs without a server. Its flags are those of serve.
type ModelsConfig struct {
	Search       string    `placeholder:"URL" help:"The server's search cluster, in which to look for lost changes."`
	SearchAPIKey string    `name:"search-api-key" placeholder:"KEY" help:"An encoded API key for it."`
	SearchCA     string    `name:"search-ca" placeholder:"FILE" help:"PEM certificates to trust for it."`
	PublicStore  sqldb.URL `placeholder:"URL" help:"The server's C side, likewise. By default, the one beside the control database."`
}

// Restored is the outcome of a restore that has succeeded.
type Restored struct {
	Era     eventlog.Era
	Changes []*apiv1.LostChange // made after the backup
	// Unlisted is why there may be more lost changes to find.
	Unlisted error
}

// Restore fills an empty store, or one lost shard, while no server runs. It then asks the read models which changes were lost.
func (c ModelsConfig) Restore(ctx context.Context, dataDir string, into StoreConfig, chain backup.Chain, lost *apiv1.LostShard) (done Restored, err error) {
	if dataDir, err = filepath.Abs(dataDir); err != nil {
		return done, err
	}
	open := control.OpenExisting
	if lost == nil {
		open, into.Shards = control.Open, len(chain.Last().Shards)
	}
	ctl, err := open(ctx, into.Control(dataDir))
	if err != nil {
		return done, err
	}
	defer ctl.Close()
	store, err := dbproxy.Open(ctx, ctl, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		return done, err
	}
	defer store.Close()
	if done.Era, err = chain.Restore(ctx, store, lost); err != nil {
		return done, err
	}

	shards := store.Shards()
	if lost != nil {
		shards = shards[lost.GetShard():][:1]
	}
	unsurveyed := c.survey(ctx, dataDir, store, done.Era, shards)
	listLosses := func(ctx context.Context, req *apiv1.ListLostChangesRequest, _ ...grpc.CallOption) (*apiv1.ListLostChangesResponse, error) {
		return api.ListLostChanges(ctx, ctl, req)
	}
	req := &apiv1.ListLostChangesRequest{Era: int64(done.Era)}
	done.Changes, err = rpc.All(ctx, listLosses, req, &req.PageToken, (*apiv1.ListLostChangesResponse).GetChanges)
	done.Unlisted = errors.Join(unsurveyed, err)
	return done, nil
}

// survey records what the read models know of the changes that some shards lost before an era. It makes no model that is not there.
func (c ModelsConfig) survey(ctx context.Context, dataDir string, store *dbproxy.Store, era eventlog.Era, shards []*dbproxy.Shard) (err error) {
	var witnesses []salvage.Witness
	ctl := store.Control()
	if c.Search != "" {
		config := elastic.Config{URL: c.Search, APIKey: c.SearchAPIKey, CA: c.SearchCA, Shards: 1}
		cluster, err := elastic.Open(config, ctl.ID(), ctl.Shards)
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
