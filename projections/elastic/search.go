package elastic

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	es "github.com/olivere/elastic/v7"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
)

const searchTimeout = 4 * time.Second

// Search implements list.Engine.
func (e *Engine) Search(ctx context.Context, q list.Query) (list.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	page, err := SearchIndex(ctx, e.client, e.name, decimal(q.MID), q)
	if err != nil && ctx.Err() == nil {
		// The index may have been swept from under the search, just after a rebuild.
		page, err = SearchIndex(ctx, e.client, e.name, decimal(q.MID), q)
	}
	if errors.Is(err, projections.ErrOvertaken) {
		return list.Page{}, projections.ErrFilling
	}
	return page, err
}

// SearchIndex answers a query from any index that was made from IndexTemplate. With no routing it asks every shard.
func SearchIndex(ctx context.Context, client *es.Client, index, routing string, q list.Query) (list.Page, error) {
	params := url.Values{"filter_path": {"timed_out,_shards,hits.hits.fields,aggregations"}}
	if routing != "" {
		params.Set("routing", routing)
	}
	q, err := skipAhead(ctx, client, index, params, q)
	if err != nil {
		return list.Page{}, err
	}
	return list.ReadPage(ctx, q, func(q list.Query, largest int) (list.Hits, error) {
		found, err := search[sizedHit](ctx, client, index, params, withArchives(sourceOf(q), largest))
		if err != nil {
			return list.Hits{}, err
		}
		hits := list.Hits{Sizes: map[apiv1.Tab]int{}}
		for _, bucket := range found.Aggregations.Tabs.Buckets {
			hits.Sizes[apiv1.Tab(bucket.Tab)] = bucket.Size
		}
		for _, hit := range found.Hits.Hits {
			hits.Archives = append(hits.Archives, list.Hit{Size: hit.size(), Encoded: hit.Fields.Archive[0].Encoded})
		}
		return hits, nil
	})
}

// resultWindow is how deep a cluster pages by offset, unless it is told otherwise.
const resultWindow = 10_000

// skipAhead returns the query with its Skip turned into an anchor, since an offset could not pass resultWindow.
func skipAhead(ctx context.Context, client *es.Client, index string, params url.Values, q list.Query) (list.Query, error) {
	type placedHit struct {
		Sort [2]int64 `json:"sort"`
	}
	params = maps.Clone(params)
	params.Set("filter_path", "timed_out,_shards,hits.hits.sort")
	for q.Skip > 0 {
		hop := min(q.Skip, resultWindow)
		source := sourceOf(q).StoredField("_none_").FetchSource(false).Size(hop)
		if q.After == nil { // Without an anchor, the cluster can pass over the others itself.
			source.From(hop - 1).Size(1)
		}
		found, err := search[placedHit](ctx, client, index, params, source)
		if err != nil {
			return q, err
		}
		hits := found.Hits.Hits
		if len(hits) == 0 { // The page is past the end, but must still count the tabs.
			q.Skip, q.Limit = 0, 0
			break
		}
		last := hits[len(hits)-1].Sort
		q.After, q.Skip = &list.Anchor{Value: last[0], AID: idgen.AID(last[1])}, q.Skip-hop
	}
	return q, nil
}

// sizedArchive is a script that gives an archive's size, and the archive itself unless it is
// larger than params.largest. A search has no other way to bound its reply by bytes.
const sizedArchive = `
	if (doc.containsKey('size') && doc['size'].size() > 0 && doc['size'].value > params.largest) { return ['size': doc['size'].value]; }
	if (doc['archive'].size() == 0) { return ['size': 0]; }
	def stored = doc['archive'].value;
	if (stored.length > params.largest) { return ['size': stored.length]; }
	byte[] encoded = new byte[stored.length];
	System.arraycopy(stored.bytes, stored.offset, encoded, 0, stored.length);
	return ['size': stored.length, 'encoded': Base64.getEncoder().encodeToString(encoded)];`

// withArchives has a search answer with sizedHits.
func withArchives(source *es.SearchSource, largest int) *es.SearchSource {
	return source.StoredField("_none_").FetchSource(false).ScriptField(es.NewScriptField("archive", es.NewScript(sizedArchive).Param("largest", largest)))
}

type sizedHit struct {
	Fields struct {
		Archive [1]struct {
			Size    int    `json:"size"`
			Encoded []byte `json:"encoded"`
		} `json:"archive"`
	} `json:"fields"`
}

func (hit sizedHit) size() int { return hit.Fields.Archive[0].Size }

// answer is as much of a search's reply as we read.
type answer[Hit any] struct {
	TimedOut bool           `json:"timed_out"`
	Shards   *es.ShardsInfo `json:"_shards"`
	Hits     struct {
		Hits []Hit `json:"hits"`
	} `json:"hits"`
	Aggregations struct {
		Tabs struct {
			Buckets []struct {
				Tab  int32 `json:"key,string"`
				Size int   `json:"doc_count"`
			} `json:"buckets"`
		} `json:"tabs"`
	} `json:"aggregations"`
}

// search decodes the reply in one pass. The client's own result would take four, and turn integers into floats.
func search[Hit any](ctx context.Context, client *es.Client, index string, params url.Values, source *es.SearchSource) (found answer[Hit], err error) {
	body, err := source.Source()
	if err != nil {
		return found, err
	}
	// The client gives a length only to a body of text, and would send any other in chunks.
	text, err := json.Marshal(body)
	if err != nil {
		return found, err
	}
	reply, err := client.PerformRequest(ctx, es.PerformRequestOptions{Method: http.MethodPost, Path: "/" + index + "/_search", Params: params, Body: string(text), Stream: true})
	if reply != nil {
		defer reply.BodyReader.Close()
	}
	if err == nil {
		err = json.UnmarshalRead(reply.BodyReader, &found)
	}
	if err != nil {
		return found, classify(err)
	}
	return found, whole(found.Shards, found.TimedOut)
}

// sourceOf turns a query into the cluster's language. The tab is picked last, so that all tabs are counted.
// Total hits are tracked because otherwise OpenSearch skips the segments that lie
// before the anchor, and leaves them out of those counts.
func sourceOf(q list.Query) *es.SearchSource {
	var tab es.Query = es.NewTermQuery("tab", q.Tab)
	if q.Tab == apiv1.Tab_TAB_ALL {
		tab = es.NewBoolQuery().MustNot(es.NewTermQuery("tab", apiv1.Tab_TAB_TRASH), es.NewTermQuery("tab", apiv1.Tab_TAB_DRAFT))
	}
	source := es.NewSearchSource().Query(filterOf(q.Filter)).PostFilter(tab).
		Aggregation("tabs", es.NewTermsAggregation().Field("tab").ExecutionHint("map")).
		SortBy(es.NewFieldSort(string(q.Key)).Order(!q.Descending).Missing(0)).Sort("aid", !q.Descending).
		Size(q.Limit).TrackTotalHits(true)
	if q.After != nil {
		source.SearchAfter(q.After.Value, q.After.AID)
	}
	return source
}

func filterOf(f list.Filter) es.Query {
	// Routing only picks the index shard, which other creators share.
	all := es.NewBoolQuery().Filter(es.NewTermQuery("mid", decimal(f.MID)))
	if f.CategoryID != 0 {
		all.Filter(es.NewTermQuery("category_id", f.CategoryID))
	}
	if f.Visibility != apiv1.Visibility_VISIBILITY_UNSPECIFIED {
		all.Filter(es.NewTermQuery("visibility", f.Visibility))
	}
	if f.CreatedAfter != 0 {
		all.Filter(object{"range": object{"created_at": object{"gte": f.CreatedAfter}}})
	}
	if f.CreatedBefore != 0 {
		all.Filter(object{"range": object{"created_at": object{"lt": f.CreatedBefore}}})
	}
	for _, term := range f.Terms {
		var match es.Query = es.NewMatchPhraseQuery("search", term)
		if f.AID != 0 && len(f.Terms) == 1 {
			match = es.NewBoolQuery().Should(match, es.NewTermQuery("aid", f.AID))
		}
		all.Filter(match)
	}
	return all
}
