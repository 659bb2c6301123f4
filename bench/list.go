package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	es "github.com/olivere/elastic/v7"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/list"
	"github.com/gaojian/gaojian/query"
)

func init() {
	register(scenario{name: "list-routed", unit: "lists/s", target: 4, prepare: prepareRoutedLists})
	register(scenario{name: "list-embedded", unit: "lists/s", target: 2, prepare: prepareEmbeddedLists})
}

const (
	listCallers    = 16
	routedShards   = 120
	unroutedShards = 16
)

func prepareRoutedLists(ctx context.Context, r *run) (ours, baseline side, err error) {
	g, cluster, err := r.startSearching(ctx, listArchives(r), routedShards)
	if err != nil {
		return nil, nil, err
	}
	r.logf("copying the index to one that is routed by document id")
	unrouted, err := cluster.newIndex(ctx, r, unroutedShards, false)
	if err != nil {
		return nil, nil, err
	}
	copied, err := cluster.Reindex().Refresh("true").
		Source(es.NewReindexSource().Index(cluster.alias).Query(es.NewExistsQuery("mid"))).
		Destination(es.NewReindexDestination().Index(unrouted).Routing("discard")).Do(ctx)
	if err != nil {
		return nil, nil, err
	} else if copied.Created != int64(listArchives(r)) {
		return nil, nil, fmt.Errorf("the baseline's index has %d of %d archives", copied.Created, listArchives(r))
	}
	scattering, err := unroutedProgram.start(ctx, r, unroutedSettings{URL: cluster.url, Index: unrouted})
	if err != nil {
		return nil, nil, err
	}
	return r.compareLists(ctx, cluster, g.process, scattering)
}

func prepareEmbeddedLists(ctx context.Context, r *run) (ours, baseline side, err error) {
	routed, cluster, err := r.startSearching(ctx, listArchives(r), routedShards)
	if err != nil {
		return nil, nil, err
	}
	embedded, err := r.startGaojian(ctx, setup{Store: routed.Store})
	if err == nil {
		err = embedded.catchUp(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return r.compareLists(ctx, cluster, embedded.process, routed.process)
}

func listArchives(r *run) int { return cmp.Or(r.Archives, sized(r, 1_000_000, 10_000)) }

// compareLists checks that two servers give the same list, and returns their sides.
// Creators are drawn evenly, and the cluster caches no search that returns hits.
func (r *run) compareLists(ctx context.Context, cluster *searchCluster, a, b *process) (ours, baseline side, err error) {
	// Merges that loading left to do would otherwise run during the rounds.
	if _, err := cluster.Forcemerge(cluster.alias + "*").Do(ctx); err != nil {
		return nil, nil, err
	}
	ask := func(ctx context.Context, s *process, mid int64) (*apiv1.ListArchivesResponse, error) {
		return apiv1.NewListServiceClient(s.conn).ListArchives(s.as(ctx, auth.Admin), &apiv1.ListArchivesRequest{Mid: mid})
	}
	first, errA := ask(ctx, a, 1)
	second, errB := ask(ctx, b, 1)
	if err := errors.Join(errA, errB); err != nil {
		return nil, nil, err
	} else if first.GetTotalSize() == 0 || !proto.Equal(first, second) {
		return nil, nil, fmt.Errorf("the sides' lists are empty or differ: %v and %v", first.GetTabCounts(), second.GetTabCounts())
	}

	sideOf := func(s *process) side {
		return r.saturate(s, listCallers, func(ctx context.Context, random *rand.Rand) error {
			_, err := ask(ctx, s, 1+random.Int64N(int64(r.corpus.creators)))
			return err
		})
	}
	ours, baseline = sideOf(a), sideOf(b)
	if !r.Quick { // The cluster's compiler needs longer than a round's warm-up.
		_, errA = ours(ctx)
		_, errB = baseline(ctx)
	}
	return ours, baseline, errors.Join(errA, errB)
}

type unroutedSettings struct{ URL, Index string }

// unroutedProgram sends our own query to every shard of an index.
var unroutedProgram = newProgram("unrouted", func(ctx context.Context, h host, s unroutedSettings) error {
	client, err := newSearchClient(s.URL)
	if err != nil {
		return err
	}
	return h.serve(ctx, api.Lists(query.NewLists(unroutedLists{client: client, index: s.Index}, control.DefaultShards)))
})

type unroutedLists struct {
	list.Engine // only Search is called
	client      *es.Client
	index       string
}

func (u unroutedLists) Search(ctx context.Context, q list.Query) (list.Page, error) {
	return elastic.SearchIndex(ctx, u.client, u.index, "", q)
}
