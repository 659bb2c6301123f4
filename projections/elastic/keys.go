package elastic

import (
	"context"
	"strconv"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// Keys implements projections.Model. It leaves tombstones out.
func (e *Engine) Keys(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) ([]projections.Key, error) {
	if err := e.refresh(ctx, at.Build); err != nil {
		return nil, err
	}
	type hit struct {
		Routing string       `json:"_routing"`
		Sort    [1]idgen.AID `json:"sort"`
	}
	query := es.NewBoolQuery().Filter(e.onShard(at.Shard), es.NewExistsQuery("mid"), object{"range": object{"aid": object{"gt": after, "lte": through}}})
	source := es.NewSearchSource().Query(query).Sort("aid", true).Size(limit).FetchSource(false).TrackTotalHits(false)
	result, err := search[hit](ctx, e.client, e.index(at.Build), nil, source)
	if err != nil {
		return nil, err
	}
	keys := make([]projections.Key, len(result.Hits.Hits))
	for i, hit := range result.Hits.Hits {
		mid, _ := strconv.ParseInt(hit.Routing, 10, 64) // A document with some other routing is for verify to repair.
		keys[i] = projections.Key{AID: hit.Sort[0], MID: idgen.MID(mid)}
	}
	return keys, nil
}
