package elastic_test

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// served returns a new store's id and its engine, which serves an empty build.
func served(t *testing.T) (control.StoreID, *elastic.Engine) {
	t.Helper()
	t.Parallel()
	store := control.StoreID(rand.Text())
	engine := elastictest.Open(t, store)
	pt.Serve(t, engine)
	return store, engine
}

func behind(t *testing.T, store control.StoreID, handle func(http.ResponseWriter, *http.Request, http.Handler)) *elastic.Engine {
	t.Helper()
	front := elastictest.Front(t, handle)
	front.Start()
	return elastictest.OpenAt(t, elastic.Config{URL: front.URL}, store)
}

var everything = list.Query{Filter: list.Filter{MID: pt.MID}, Tab: apiv1.Tab_TAB_ALL, Key: list.CreatedAt, Limit: 10}

func titles(t *testing.T, engine *elastic.Engine, cursor eventlog.Cursor) (all string) {
	t.Helper()
	testenv.OK(t, engine.Await(t.Context(), cursor))
	page, err := engine.Search(t.Context(), everything)
	testenv.OK(t, err)
	for _, a := range page.Archives {
		all += a.GetTitle() + ";"
	}
	return all
}

func TestALateWriteUndoesNothing(t *testing.T) {
	_, engine := served(t)
	counted, purged := pt.Item(2, 1, "counted"), pt.Item(3, 2, "secret")
	counted.Totals.Sequence = 5
	purged.State = purged.With(func(f *storedpb.Facts) { f.Purged = true })
	pt.Put(t, engine, pt.Item(1, 2, "edited"), counted, purged)
	// The first three meet a 409 each, which holds up neither the last nor the checkpoint.
	cursor := pt.Put(t, engine, pt.Item(1, 1, "late"), pt.Item(2, 1, "late"), pt.Item(3, 1, "late"), pt.Item(4, 1, "new"))
	testenv.Equal(t, "titles", titles(t, engine, cursor), "edited;counted;new;")
	testenv.Equal(t, "the tombstone", elastictest.Do(t, "GET /"+engine.Alias()+"/_source/3?routing=7", ""), `{"aid":3,"shard":0}`)
}

func TestItemsThatMeet429AreSentAgain(t *testing.T) {
	store, _ := served(t)
	var (
		mu   sync.Mutex
		sent []int
	)
	engine := behind(t, store, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		body, _ := io.ReadAll(r.Body)
		lines := bytes.SplitAfter(body, []byte("\n"))
		documents := len(lines) / 2
		if strings.HasSuffix(r.URL.Path, "/_bulk") && bytes.Contains(body, []byte(`"archive":`)) {
			mu.Lock()
			defer mu.Unlock()
			sent = append(sent, documents)
			if documents > 1 {
				// Only the first reaches the cluster.
				first := bytes.Join(lines[:2], nil)
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(first)), int64(len(first))
				cluster.ServeHTTP(httptest.NewRecorder(), r)
				fmt.Fprintf(w, `{"items":[{"index":{"status":201}}%s]}`, strings.Repeat(`,{"index":{"status":429,"error":{"type":"rejected_execution_exception"}}}`, documents-1))
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		cluster.ServeHTTP(w, r)
	})
	cursor := pt.Put(t, engine, pt.Item(1, 1, "a"), pt.Item(2, 1, "b"), pt.Item(3, 1, "c"))
	testenv.Equal(t, "titles", titles(t, engine, cursor), "a;b;c;")
	mu.Lock()
	defer mu.Unlock()
	testenv.Equal(t, "documents in each request", fmt.Sprint(sent), "[3 2 1]")
}

func TestAnItemThatMeets400HoldsTheCheckpoint(t *testing.T) {
	store, _ := served(t)
	engine := behind(t, store, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"search":"bad`), []byte(`"strict":"bad`), 1)))
		cluster.ServeHTTP(w, r)
	})
	before, err := projections.CheckpointOf(t.Context(), engine, 0)
	testenv.OK(t, err)
	err = engine.Apply(t.Context(), before.Next(pt.Item(1, 1, "good"), pt.Item(22, 1, "bad")))
	if err == nil || !strings.Contains(err.Error(), `"22"`) || !strings.Contains(err.Error(), "strict_dynamic_mapping_exception") {
		t.Errorf("got %v, want the archive and the cause", err)
	}
	after, err := projections.CheckpointOf(t.Context(), engine, 0)
	testenv.OK(t, err)
	testenv.Equal(t, "checkpoint", after, before)
}

func TestAPartialAnswerIsAnOutage(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{
		`{"_shards":{"total":1,"successful":0,"failed":1},"hits":{"hits":[]},"aggregations":{"tabs":{"buckets":[]}}}`,
		`{"timed_out":true,"_shards":{"total":1,"successful":1},"hits":{"hits":[]},"aggregations":{"tabs":{"buckets":[]}}}`,
		`{}`, `<html>`,
	} {
		fake := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) }))
		t.Cleanup(fake.Close)
		_, err := elastictest.OpenAt(t, elastic.Config{URL: fake.URL}, "store").Search(t.Context(), everything)
		testenv.Is(t, err, elastic.ErrUnavailable)
	}
}

func TestWaitersShareARefresh(t *testing.T) {
	store, direct := served(t)
	var refreshes atomic.Int32
	engine := behind(t, store, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if strings.Contains(r.URL.String(), "refresh") {
			refreshes.Add(1)
		}
		cluster.ServeHTTP(w, r)
	})
	cursor := pt.Put(t, direct, pt.Item(1, 1, "a"))
	var waiters errgroup.Group
	for range 100 {
		waiters.Go(func() error { return engine.Await(t.Context(), cursor) })
	}
	testenv.OK(t, waiters.Wait())
	testenv.Equal(t, "titles", titles(t, engine, cursor), "a;")
	testenv.Equal(t, "refreshes", refreshes.Load(), 1)
}

func TestAWriteDoesNotMakeADeletedIndexAgain(t *testing.T) {
	_, engine := served(t)
	at, err := projections.CheckpointOf(t.Context(), engine, 0)
	testenv.OK(t, err)
	testenv.Equal(t, "routing is required", strings.Contains(elastictest.Do(t, "GET /"+engine.Alias()+"/_mapping", ""), `"_routing":{"required":true}`), true)
	testenv.OK(t, engine.Drop(t.Context()))
	testenv.Is(t, engine.Apply(t.Context(), at.Next(pt.Item(1, 1, "a"))), projections.ErrOvertaken)
	testenv.Equal(t, "indexes", elastictest.Do(t, "GET /"+engine.Alias()+"*", ""), "{}")
	_, err = engine.Search(t.Context(), everything)
	testenv.Is(t, err, projections.ErrFilling)
}

func TestCredentialsAndCA(t *testing.T) {
	t.Parallel()
	guarded := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); (user != "app" || password != "s3cr@t") && r.Header.Get("Authorization") != "ApiKey a2V5" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(guarded.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	testenv.OK(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: guarded.Certificate().Raw}), 0o600))
	as := func(user string) string { return "https://" + user + "@" + guarded.Listener.Addr().String() }

	for config, want := range map[elastic.Config]string{
		{URL: as("app:s3cr%40t"), CA: ca}:          "<nil>",
		{URL: guarded.URL, APIKey: "a2V5", CA: ca}: "<nil>",
		{URL: as("app:s3cr-wrong"), CA: ca}:        "refuses this server's credentials",
		{URL: as("app:s3cr%40t")}:                  "certificate that is not trusted",
	} {
		_, err := elastictest.OpenAt(t, config, "store").Builds(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "s3cr") {
			t.Errorf("%+v gives %v, want %s and no password", config, err, want)
		}
	}
	for _, config := range []elastic.Config{{URL: "localhost:9200", Shards: 1}, {URL: as("app:s3cr/t"), Shards: 1}, {URL: guarded.URL}} {
		if _, err := elastic.Open(config, "store", func() int { return 2 }); err == nil || fault.From(err).Code != fault.Invalid || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%+v gives %v, want a refusal and no password", config, err)
		}
	}
}
