package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	es "github.com/olivere/elastic/v7"
	"golang.org/x/sync/errgroup"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
)

func init() {
	register(scenario{name: "rebuild", unit: "archives/s", target: 20, prepare: prepareRebuilds})
}

const rebuildShards = 8

// Each archive has one event, which is the baseline's best case.
func prepareRebuilds(ctx context.Context, r *run) (ours, baseline side, err error) {
	archives := cmp.Or(r.Archives, sized(r, 200_000, 10_000))
	g, cluster, err := r.startSearching(ctx, archives, rebuildShards)
	if err != nil {
		return nil, nil, err
	}
	if err := g.quiet(ctx); err != nil {
		return nil, nil, err
	}
	ctl, err := r.openControl(ctx, g.Store)
	if err != nil {
		return nil, nil, err
	}
	store, err := dbproxy.Open(ctx, ctl, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		return nil, nil, err
	}
	r.cleanup(func(context.Context) error { return store.Close() })

	ours = func(ctx context.Context) (sample, error) {
		return g.measure(ctx, func() (sample, error) { return rebuildList(ctx, g, archives) })
	}
	baseline = func(ctx context.Context) (sample, error) {
		index, err := cluster.newIndex(ctx, r, rebuildShards, true)
		if err != nil {
			return sample{}, err
		}
		var (
			projected atomic.Int64
			shards    errgroup.Group
		)
		began := time.Now()
		for _, shard := range store.Shards() {
			shards.Go(func() error {
				return projectSingly(ctx, shard, cluster.Client, index, began.Add(sized(r, 8*time.Second, 2*time.Second)), &projected)
			})
		}
		err = shards.Wait()
		return rateOf(int(projected.Load()), time.Since(began)), err
	}
	return ours, baseline, nil
}

// rebuildList stops the clock when readers have the new index.
func rebuildList(ctx context.Context, g *gaojian, archives int) (sample, error) {
	ctx, began := g.as(ctx, auth.Admin), time.Now()
	j, err := apiv1.NewReadModelServiceClient(g.conn).Rebuild(ctx, &apiv1.RebuildRequest{Model: string(projections.List)})
	for err == nil && j.GetStatus() == apiv1.JobStatus_JOB_STATUS_RUNNING {
		if err = sleep(ctx, 50*time.Millisecond); err == nil {
			j, err = apiv1.NewJobServiceClient(g.conn).GetJob(ctx, &apiv1.GetJobRequest{Name: j.GetName()})
		}
	}
	if err == nil && (j.GetStatus() != apiv1.JobStatus_JOB_STATUS_DONE || j.GetDone() != int64(archives)) {
		err = fmt.Errorf("the rebuild of %d archives ended as %v", archives, j)
	}
	return rateOf(archives, time.Since(began)), err
}

// projectSingly replays a shard's log until a time, with one read and one index request for each event. It keeps no checkpoint.
func projectSingly(ctx context.Context, shard *dbproxy.Shard, client *es.Client, index string, until time.Time, projected *atomic.Int64) error {
	for from := (eventlog.Mark{}); ; {
		page, err := projections.ReadLog(ctx, shard, from, 500)
		if err != nil || len(page.Entries) == 0 {
			return err
		}
		for _, entry := range page.Entries {
			items, err := projections.ReadItems(ctx, shard, []idgen.AID{archive.AIDOf(entry)})
			if err != nil || time.Now().After(until) {
				return err
			}
			doc, err := elastic.DocumentOf(items[0].OwnerView(items[0].Totals.Counts), shard.Number())
			if err != nil {
				return err
			}
			_, err = client.Index().Index(index).Id(fmt.Sprint(int64(doc.AID))).Routing(fmt.Sprint(int64(doc.MID))).
				VersionType("external_gte").Version(items[0].Stamp()).BodyJson(doc).Do(ctx)
			if err != nil {
				return err
			}
			projected.Add(1)
		}
		from = page.Next
	}
}
