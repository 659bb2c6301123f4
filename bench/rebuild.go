package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/follow"
)

func init() {
	register(scenario{name: "rebuild", unit: "archives/s", target: 20, prepare: prepareRebuilds})
}

const rebuildShards = 8

// Each archive has one event, which is the baseline's best case.
func prepareRebuilds(ctx context.Context, r *run) (ours, baseline side) {
	archives := cmp.Or(r.Archives, sized(r, 200_000, 10_000))
	g, cluster := r.startSearching(ctx, archives, rebuildShards)
	g.do(ctx, quiet)
	store := must(dbproxy.Open(ctx, r.openControl(ctx, g.Store), slog.New(slog.DiscardHandler), nil))
	r.closeAtEnd(store)

	ours = g.measuring(func(ctx context.Context) sample {
		return timed(archives, func() { rebuildList(g.as(ctx, auth.Admin), g, archives) })
	})
	baseline = func(ctx context.Context) sample {
		index := cluster.newIndex(ctx, r, rebuildShards, true)
		var projected atomic.Int64
		began := time.Now()
		ok(store.OnEach(func(shard *dbproxy.Shard) error {
			return projectSingly(ctx, shard, cluster.Client, index, began.Add(sized(r, 8*time.Second, 2*time.Second)), &projected)
		}))
		return rateOf(int(projected.Load()), time.Since(began))
	}
	return ours, baseline
}

// rebuildList returns when readers have the new index.
func rebuildList(ctx context.Context, g *gaojian, archives int) {
	j := must(apiv1.NewReadModelServiceClient(g.conn).Rebuild(ctx, &apiv1.RebuildRequest{Model: string(projections.List)}))
	for j.GetStatus() == apiv1.JobStatus_JOB_STATUS_RUNNING {
		ok(sleep(ctx, 50*time.Millisecond))
		j = must(apiv1.NewJobServiceClient(g.conn).GetJob(ctx, &apiv1.GetJobRequest{Name: j.GetName()}))
	}
	if j.GetStatus() != apiv1.JobStatus_JOB_STATUS_DONE || j.GetDone() != int64(archives) {
		ok(fmt.Errorf("the rebuild of %d archives ended as %v", archives, j))
	}
}

// projectSingly replays a shard's log until a time, with one read and one index request for each event. It keeps no checkpoint.
func projectSingly(ctx context.Context, shard *dbproxy.Shard, client *es.Client, index string, until time.Time, projected *atomic.Int64) error {
	for from := (eventlog.Mark{}); ; {
		page, _, err := follow.ReadLog(ctx, shard, from, 500)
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
