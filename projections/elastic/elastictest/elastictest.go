// Package elastictest gives tests the search cluster.
package elastictest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic"
)

// Shards is how many an index has: enough for routing to matter.
const Shards = 3

// Open returns the engine of a store with two shards, and deletes its indexes
// when the test ends. Call it before starting anything that would make them again.
func Open(t testing.TB, store control.StoreID) *elastic.Engine {
	t.Helper()
	engine := OpenAt(t, elastic.Config{URL: testenv.Require(t, testenv.SearchVar)}, store)
	t.Cleanup(func() { testenv.OK(t, engine.Drop(context.Background())) })
	return engine
}

// OpenAt returns an engine that reaches the cluster in some other way.
func OpenAt(t testing.TB, config elastic.Config, store control.StoreID) *elastic.Engine {
	t.Helper()
	config.Shards = Shards
	engine, err := elastic.Open(config, store, func() int { return 2 })
	testenv.OK(t, err)
	testenv.Close(t, engine)
	return engine
}

// URL returns the cluster's address.
func URL(t testing.TB) *url.URL {
	t.Helper()
	u, err := url.Parse(testenv.Require(t, testenv.SearchVar))
	testenv.OK(t, err)
	return u
}

// Front returns a loopback server, not yet started, whose handler may pass requests on to the cluster.
func Front(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, cluster http.Handler)) *httptest.Server {
	t.Helper()
	cluster := httputil.NewSingleHostReverseProxy(URL(t))
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, cluster) }))
	t.Cleanup(front.Close)
	return front
}

// Do makes a request such as "GET /index/_count" behind the engine's back, and returns the reply. It must succeed.
func Do(t testing.TB, request, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, strings.TrimSuffix(URL(t).String(), "/")+path, strings.NewReader(body))
	testenv.OK(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	testenv.OK(t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s: %s: %s (%v)", request, resp.Status, reply, err)
	}
	return string(reply)
}
