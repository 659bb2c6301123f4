package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
)

// searchCluster is the test cluster, and the name under which it serves one store's lists.
type searchCluster struct {
	*es.Client
	url, alias string
}

func newSearchClient(address string) (*es.Client, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("%s is not a URL", testenv.SearchVar)
	}
	password, _ := u.User.Password()
	credentials := es.SetBasicAuth(u.User.Username(), password)
	u.User = nil
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	return es.NewSimpleClient(es.SetURL(u.String()), credentials, es.SetHttpClient(&http.Client{Transport: transport}))
}

// startSearching starts our server on archives, a hundred to a creator, whose lists are in an index of that many shards.
func (r *run) startSearching(ctx context.Context, archives, shards int) (_ *gaojian, _ *searchCluster, err error) {
	cluster := new(searchCluster)
	if cluster.url, err = engine(testenv.SearchVar); err != nil {
		return nil, nil, err
	}
	if cluster.Client, err = newSearchClient(cluster.url); err != nil {
		return nil, nil, err
	}
	store, err := r.newDatabase(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctl, err := r.openControl(ctx, store)
	if err != nil {
		return nil, nil, err
	}
	lists, err := elastic.Open(elastic.Config{URL: cluster.url, Shards: shards}, ctl.ID(), ctl.Shards())
	if err != nil {
		return nil, nil, err
	}
	if _, err := lists.Builds(ctx); err != nil {
		return nil, nil, err
	}
	cluster.alias = lists.Alias()
	r.cleanup(lists.Drop)

	g, err := r.startGaojian(ctx, setup{Store: store, NoProjectors: true, Flags: []string{"--search", cluster.url, fmt.Sprint("--search-shards=", shards)}})
	if err != nil {
		return nil, nil, err
	}
	r.logf("loading %d archives", archives)
	r.corpus.creators = max(archives/100, 1)
	if err := g.load(ctx, r.corpus.rows(archives)); err != nil {
		return nil, nil, err
	}
	r.logf("filling the read models")
	g.NoProjectors = false
	if err := g.restart(ctx); err != nil {
		return nil, nil, err
	}
	for projections.Serving(ctx, lists) != nil { // A new index fails reads until its shards have started.
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, nil, err
		}
	}
	return g, cluster, g.catchUp(ctx)
}

// openControl opens a store's control database in the harness itself, until the run ends.
func (r *run) openControl(ctx context.Context, store database) (*control.Control, error) {
	u, err := sqldb.ParseURL(string(store))
	if err != nil {
		return nil, err
	}
	ctl, err := control.Open(ctx, control.Config{URL: u})
	if err == nil {
		r.cleanup(func(context.Context) error { return ctl.Close() })
	}
	return ctl, err
}

// newIndex makes an index with our settings and mappings, which is deleted when the run ends.
func (c *searchCluster) newIndex(ctx context.Context, r *run, shards int, routed bool) (string, error) {
	var body map[string]map[string]json.RawMessage
	if err := json.Unmarshal([]byte(elastic.IndexTemplate), &body); err != nil {
		return "", err
	}
	body["settings"]["number_of_shards"] = fmt.Append(nil, shards)
	if !routed {
		delete(body["mappings"], "_routing")
	}
	name := fmt.Sprint(c.alias, "-baseline-", r.next())
	if _, err := c.CreateIndex(name).BodyJson(body).Do(ctx); err != nil {
		return "", err
	}
	r.cleanup(func(ctx context.Context) error {
		_, err := c.DeleteIndex(name).Do(ctx)
		return err
	})
	return name, nil
}
