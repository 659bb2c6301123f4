package query_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/query"
)

// largeList fills an engine with 9 MB of archives: tiny ones, large ones, and one that is larger than a page.
func largeList(t *testing.T, engine list.Engine) (s suite, aids []int64) {
	t.Helper()
	pt.Serve(t, engine)
	var items []projections.Item
	for aid := range idgen.AID(60) {
		item := pt.Item(aid+1, 1, "video")
		if aid == 30 {
			item.Content.Description = strings.Repeat("x", replymem.Page+1)
		} else if aid%3 != 0 {
			item.Content.Description = strings.Repeat("x", 200_000)
		}
		items, aids = append(items, item), append(aids, int64(item.AID))
	}
	s = suite{engine, query.NewLists(engine, func() int { return 2 })}
	s.put(t, 1, items...)
	return s, aids
}

func (s suite) testPagesOfLargeArchives(t *testing.T, want []int64) {
	for _, req := range []*request{{PageSize: 100}, {PageSize: 100, Query: "video"}, {PageSize: 7}} {
		var got []int64
		for req.Mid, req.OrderBy = 1, "created_at asc"; ; {
			page, err := s.lists.List(t.Context(), req)
			testenv.OK(t, err)
			if size, count := proto.Size(page), len(page.GetArchives()); count == 0 || count > 1 && size > replymem.Page+1000 {
				t.Fatalf("a page has %d archives and %d bytes", count, size)
			}
			for _, a := range page.GetArchives() {
				got = append(got, a.GetAid())
			}
			testenv.Equal(t, "the total", int(page.GetTotalSize()), len(want))
			req.PageToken = page.GetNextPageToken()
			if req.GetPageToken() == "" {
				break
			}
		}
		testenv.Equal(t, "the archives", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// It counts the whole process's allocations, and so does not run in parallel.
func TestTheEmbeddedListLoadsAPageOfBytes(t *testing.T) {
	engine, err := list.OpenEmbedded(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, engine)
	s, aids := largeList(t, engine)
	s.testPagesOfLargeArchives(t, aids)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = s.lists.List(t.Context(), &request{Mid: 1, PageSize: 100})
	runtime.ReadMemStats(&after)
	testenv.OK(t, err)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 6*replymem.Page {
		t.Errorf("one page allocated %d bytes", allocated)
	}
}

func TestTheSearchClusterIsAskedForAPageOfBytes(t *testing.T) {
	t.Parallel()
	var oversized atomic.Int64
	front := elastictest.Front(t, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		reply := httptest.NewRecorder()
		cluster.ServeHTTP(reply, r)
		if reply.Body.Len() > 3*replymem.Page {
			oversized.Store(int64(reply.Body.Len()))
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	front.Start()
	store := "large" + control.StoreID(fmt.Sprint(rand.Int64()))
	elastictest.Open(t, store) // It deletes the store's indexes afterwards.
	engine := elastictest.OpenAt(t, elastic.Config{URL: front.URL}, store)
	s, aids := largeList(t, engine)
	s.testPagesOfLargeArchives(t, aids)

	at, err := projections.CheckpointOf(t.Context(), engine, 0)
	testenv.OK(t, err)
	for _, limit := range []int{25, 100} {
		docs, err := engine.Scan(t.Context(), at, 0, idgen.MaxAID, limit)
		testenv.OK(t, err)
		if !slices.EqualFunc(docs, aids[:min(limit, len(aids))], func(doc projections.Document, aid int64) bool { return int64(doc.AID) == aid && doc.Damage == nil }) {
			t.Errorf("a scan of up to %d found %d documents, or not the right ones", limit, len(docs))
		}
	}
	testenv.Equal(t, "the size of a reply that was too large", oversized.Load(), 0)
}
