package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	es "github.com/olivere/elastic/v7"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy/control"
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

func prepareRoutedLists(ctx context.Context, r *run) (ours, baseline side) {
	g, cluster := r.startSearching(ctx, listArchives(r), routedShards)
	r.logf("copying the index to one that is routed by document id")
	unrouted := cluster.newIndex(ctx, r, unroutedShards, false)
	copied := must(cluster.Reindex().Refresh("true").
		Source(es.NewReindexSource().Index(cluster.alias).Query(es.NewExistsQuery("mid"))).
		Destination(es.NewReindexDestination().Index(unrouted).Routing("discard")).Do(ctx))
	if copied.Created != int64(listArchives(r)) {
		ok(fmt.Errorf("the baseline's index has %d of %d archives", copied.Created, listArchives(r)))
	}
	scattering := unroutedProgram.start(ctx, r, unroutedSettings{URL: cluster.url, Index: unrouted})
	return r.compareLists(ctx, cluster, g.process, scattering)
}

func prepareEmbeddedLists(ctx context.Context, r *run) (ours, baseline side) {
	routed, cluster := r.startSearching(ctx, listArchives(r), routedShards)
	embedded := r.startGaojian(ctx, setup{Store: routed.Store})
	embedded.do(ctx, catchUp)
	return r.compareLists(ctx, cluster, embedded.process, routed.process)
}

func listArchives(r *run) int { return cmp.Or(r.Archives, sized(r, 1_000_000, 10_000)) }

// compareLists checks that two servers give the same list, and returns their sides.
// Creators are drawn evenly, and the cluster caches no search that returns hits.
func (r *run) compareLists(ctx context.Context, cluster *searchCluster, a, b *process) (ours, baseline side) {
	// Merges that loading left to do would otherwise run during the rounds.
	must(cluster.Forcemerge(cluster.alias + "*").Do(ctx))
	if first, second := must(a.list(ctx, 1)), must(b.list(ctx, 1)); first.GetTotalSize() == 0 || !proto.Equal(first, second) {
		ok(fmt.Errorf("the sides' lists are empty or differ: %v and %v", first.GetTabCounts(), second.GetTabCounts()))
	}
	sideOf := func(s *process) side {
		return r.saturate(s, listCallers, func(ctx context.Context, random *rand.Rand) error {
			_, err := s.list(ctx, 1+random.Int64N(int64(r.corpus.creators)))
			return err
		})
	}
	ours, baseline = sideOf(a), sideOf(b)
	if !r.Quick { // The cluster's compiler needs longer than a round's warm-up.
		ours(ctx)
		baseline(ctx)
	}
	return ours, baseline
}

type unroutedSettings struct{ URL, Index string }

// unroutedProgram sends our own query to every shard of an index.
var unroutedProgram = newProgram("unrouted", func(ctx context.Context, h host, s unroutedSettings) error {
	return h.serve(ctx, api.Lists(query.NewLists(unroutedLists{client: newSearchClient(s.URL), index: s.Index}, func() int { return control.DefaultShards })))
})

type unroutedLists struct {
	list.Engine // only Search is called
	client      *es.Client
	index       string
}

func (u unroutedLists) Search(ctx context.Context, q list.Query) (list.Page, error) {
	return elastic.SearchIndex(ctx, u.client, u.index, "", q)
}
