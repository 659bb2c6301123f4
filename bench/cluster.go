package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
)

// searchCluster is the test cluster, and the name under which it serves one store's lists.
type searchCluster struct {
	*es.Client
	url, alias string
}

func newSearchClient(address string) *es.Client {
	u := parseEngine(testenv.SearchVar, address)
	password, _ := u.User.Password()
	credentials := es.SetBasicAuth(u.User.Username(), password)
	u.User = nil
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	return must(es.NewSimpleClient(es.SetURL(u.String()), credentials, es.SetHttpClient(&http.Client{Transport: transport})))
}

// startSearching starts our server on archives, a hundred to a creator, whose lists are in an index of that many shards.
func (r *run) startSearching(ctx context.Context, archives, shards int) (*gaojian, *searchCluster) {
	address, store := engine(testenv.SearchVar), r.newDatabase(ctx)
	lists := r.openLists(ctx, store, address, shards)
	must(lists.Builds(ctx))
	r.cleanup(lists.Drop)
	g := r.startGaojian(ctx, setup{Store: store, NoProjectors: true, Flags: []string{"--search", address, fmt.Sprint("--search-shards=", shards)}})
	r.logf("loading %d archives", archives)
	r.corpus.creators = max(archives/100, 1)
	g.load(ctx, r.corpus.rows(archives))
	r.logf("filling the read models")
	g.NoProjectors = false
	g.restart(ctx)
	// A new index fails reads until its shards have started.
	ok(poll(ctx, 100*time.Millisecond, func() (bool, error) { return projections.Serving(ctx, lists) == nil, nil }))
	g.do(ctx, catchUp)
	return g, &searchCluster{Client: newSearchClient(address), url: address, alias: lists.Alias()}
}

// openControl opens a store's control database in the harness itself, until the run ends.
func (r *run) openControl(ctx context.Context, store database) *control.Control {
	ctl := must(control.Open(ctx, control.Config{URL: store.url()}))
	r.closeAtEnd(ctl)
	return ctl
}

// openLists opens a store's lists in the search cluster, likewise.
func (r *run) openLists(ctx context.Context, store database, address string, shards int) *elastic.Engine {
	ctl := r.openControl(ctx, store)
	lists := must(elastic.Open(elastic.Config{URL: address, Shards: shards}, ctl.ID(), ctl.Shards))
	r.closeAtEnd(lists)
	return lists
}

// newIndex makes an index with our settings and mappings, which is deleted when the run ends.
func (c *searchCluster) newIndex(ctx context.Context, r *run, shards int, routed bool) string {
	var body map[string]map[string]json.RawMessage
	ok(json.Unmarshal([]byte(elastic.IndexTemplate), &body))
	body["settings"]["number_of_shards"] = fmt.Append(nil, shards)
	if !routed {
		delete(body["mappings"], "_routing")
	}
	name := fmt.Sprint(c.alias, "-baseline-", r.next())
	must(c.CreateIndex(name).BodyJson(body).Do(ctx))
	r.cleanup(func(ctx context.Context) error {
		_, err := c.DeleteIndex(name).Do(ctx)
		return err
	})
	return name
}
