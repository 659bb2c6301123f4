package elastic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	es "github.com/olivere/elastic/v7"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
)

const searchTimeout = 4 * time.Second

// Search implements list.Engine.
func (e *Engine) Search(ctx context.Context, q list.Query) (list.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	request := e.client.Search(e.name).Routing(decimal(q.MID)).SearchSource(SearchSource(q))
	result, err := e.search(ctx, request)
	if err != nil && ctx.Err() == nil {
		// The index may have been swept from under the search, just after a rebuild.
		result, err = e.search(ctx, request)
	}
	if errors.Is(err, projections.ErrOvertaken) {
		return list.Page{}, projections.ErrFilling
	} else if err != nil {
		return list.Page{}, err
	}
	return PageOf(result)
}

func (e *Engine) search(ctx context.Context, request *es.SearchService) (*es.SearchResult, error) {
	result, err := request.Do(ctx)
	if err != nil {
		return nil, classify(err)
	}
	return result, whole(result.Shards, result.TimedOut || result.Hits == nil)
}

// SearchSource spells a query. The tab is picked last, so that all tabs are counted.
// Total hits are tracked because otherwise OpenSearch skips the segments that lie
// before the anchor, and leaves them out of those counts.
func SearchSource(q list.Query) *es.SearchSource {
	var tab es.Query = es.NewTermQuery("tab", q.Tab)
	if q.Tab == apiv1.Tab_TAB_ALL {
		tab = es.NewBoolQuery().MustNot(es.NewTermQuery("tab", apiv1.Tab_TAB_TRASH))
	}
	source := es.NewSearchSource().Query(filterOf(q.Filter)).PostFilter(tab).
		Aggregation("tabs", es.NewTermsAggregation().Field("tab").ExecutionHint("map")).
		Sort(string(q.Key), !q.Descending).Sort("aid", !q.Descending).
		Size(q.Limit).TrackTotalHits(true).FetchSourceIncludeExclude([]string{"archive"}, nil)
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

// PageOf reads the answer to a SearchSource.
func PageOf(result *es.SearchResult) (list.Page, error) {
	page := list.Page{Sizes: map[apiv1.Tab]int{}}
	var tabs struct {
		Buckets []struct {
			Tab  int32 `json:"key,string"`
			Size int   `json:"doc_count"`
		} `json:"buckets"`
	}
	if err := json.Unmarshal(result.Aggregations["tabs"], &tabs); err != nil {
		return page, fmt.Errorf("decode the sizes of tabs: %w", err)
	}
	for _, bucket := range tabs.Buckets {
		page.Sizes[apiv1.Tab(bucket.Tab)] = bucket.Size
	}
	for _, hit := range result.Hits.Hits {
		var stored Document
		view := new(apiv1.Archive)
		if err := errors.Join(json.Unmarshal(hit.Source, &stored), proto.Unmarshal(stored.Archive, view)); err != nil {
			return page, fmt.Errorf("decode document %s: %w", hit.Id, err)
		}
		page.Archives = append(page.Archives, view)
	}
	return page, nil
}
