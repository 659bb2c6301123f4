package elastic_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

func TestLargeArchivesInAnIndexWithAndWithoutSizes(t *testing.T) {
	t.Parallel()
	sizeMapping := regexp.MustCompile(`"size":\{[^}]*\},`)
	for _, hasSizes := range []bool{true, false} {
		store := control.StoreID(rand.Text())
		elastictest.Open(t, store) // It deletes the store's indexes afterwards.
		engine := behind(t, store, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
			if body, _ := io.ReadAll(r.Body); len(body) > 0 {
				if !hasSizes {
					body = sizeMapping.ReplaceAll(body, nil)
				}
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
			cluster.ServeHTTP(w, r)
		})
		pt.Serve(t, engine)
		first, second, third := pt.Item(1, 1, "small"), pt.Item(2, 1, "large"), pt.Item(3, 1, "beyond the page")
		second.Content.Description, third.Content.Description = strings.Repeat("x", 600_000), strings.Repeat("x", 600_000)
		testenv.Equal(t, "the first page", titles(t, engine, pt.Put(t, engine, first, second, third)), "small;large;")
		sized := elastictest.Do(t, "POST /"+engine.Alias()+"/_count", `{"query": {"exists": {"field": "size"}}}`)
		testenv.Equal(t, "the large documents have sizes", strings.Contains(sized, `"count":2`), hasSizes)
	}
}
