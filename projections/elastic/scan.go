package elastic

import (
	"context"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/projections"
)

// Scan implements projections.Model. It leaves tombstones out. It learns the
// documents' sizes first, so that it asks the cluster for a page of bytes at a time.
func (e *Engine) Scan(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (docs []projections.Document, err error) {
	if err := e.refresh(ctx, at.Build); err != nil {
		return nil, err
	}
	type hit struct {
		sizedHit
		Sort [1]idgen.AID `json:"sort"`
	}
	for more := true; more && len(docs) < limit; {
		wanted := limit - len(docs)
		result, err := search[hit](ctx, e.client, e.index(at.Build), nil, withArchives(e.between(at.Shard, after, through).Size(wanted), 0))
		if err != nil {
			return nil, err
		}
		hits := result.Hits.Hits
		more = len(hits) == wanted
		for len(hits) > 0 {
			count, _ := replymem.Fit(hits, hit.size)
			last := hits[count-1].Sort[0]
			some, err := e.scanRange(ctx, at, after, last, limit-len(docs))
			if err != nil {
				return nil, err
			}
			docs, after, hits = append(docs, some...), last, hits[count:]
		}
	}
	return docs, nil
}

// between finds a shard's documents after one aid and through another, in order of aid.
func (e *Engine) between(shard idgen.Shard, after, through idgen.AID) *es.SearchSource {
	query := es.NewBoolQuery().Filter(e.onShard(shard), es.NewExistsQuery("mid"), object{"range": object{"aid": object{"gt": after, "lte": through}}})
	return es.NewSearchSource().Query(query).Sort("aid", true).TrackTotalHits(false)
}

func (e *Engine) scanRange(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (docs []projections.Document, err error) {
	for len(docs) < limit {
		// One more than is wanted shows whether the last has a double.
		wanted := limit - len(docs) + 1
		result, err := search[scanned](ctx, e.client, e.index(at.Build), nil, e.between(at.Shard, after, through).Size(wanted).Version(true))
		if err != nil {
			return nil, err
		}
		for _, hit := range result.Hits.Hits {
			doc := hit.document()
			if doc.AID == after {
				docs[len(docs)-1].Damage, docs[len(docs)-1].Stamp = []string{"routing"}, projections.Unreplaceable
			} else {
				docs, after = append(docs, doc), doc.AID
			}
		}
		if len(result.Hits.Hits) < wanted {
			break
		}
	}
	return docs[:min(len(docs), limit)], nil
}

// onShard gives the first shard whatever names no other, so that no document escapes every scan.
func (e *Engine) onShard(shard idgen.Shard) es.Query {
	if shard != 0 {
		return es.NewTermQuery("shard", shard)
	}
	others := []idgen.Shard{}
	for other := idgen.Shard(1); int(other) < e.storeShards(); other++ {
		others = append(others, other)
	}
	return es.NewBoolQuery().MustNot(object{"terms": object{"shard": others}})
}

// scanned is a hit of a Scan.
type scanned struct {
	ID      string         `json:"_id"`
	Routing string         `json:"_routing"`
	Version int64          `json:"_version"`
	Source  jsontext.Value `json:"_source"`
	Sort    [1]idgen.AID   `json:"sort"`
}

func (hit scanned) document() projections.Document {
	var stored Document
	unreadable := json.Unmarshal(hit.Source, &stored) != nil
	stored.AID = hit.Sort[0]
	doc := stored.row().Document(stored.Archive)
	doc.Stamp = hit.Version
	if unreadable {
		doc.Damage = []string{"encoding"}
	}
	if hit.ID != decimal(stored.AID) || hit.Routing != decimal(stored.MID) {
		doc.Damage, doc.Stamp = append(doc.Damage, "routing"), projections.Unreplaceable
	}
	return doc
}

// Evict implements projections.Evicter.
func (e *Engine) Evict(ctx context.Context, build projections.Build, aids []idgen.AID) error {
	_, err := e.client.DeleteByQuery(e.index(build)).Query(object{"terms": object{"aid": aids}}).ProceedOnVersionConflict().Do(ctx)
	return classify(err)
}

// Keys implements projections.Model. It leaves tombstones out.
func (e *Engine) Keys(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) ([]projections.Key, error) {
	if err := e.refresh(ctx, at.Build); err != nil {
		return nil, err
	}
	type hit struct {
		Routing string       `json:"_routing"`
		Sort    [1]idgen.AID `json:"sort"`
	}
	result, err := search[hit](ctx, e.client, e.index(at.Build), nil, e.between(at.Shard, after, through).Size(limit).FetchSource(false))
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
