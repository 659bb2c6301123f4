package elastic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/projections"
)

const (
	bulkBytes = 5 << 20
	// bulkPatience is how long documents that were turned away for now are sent again.
	bulkPatience      = 5 * time.Second
	checkpointRouting = "checkpoint"
	unknownField      = "strict_dynamic_mapping_exception"
)

// put is the two lines that index one document. The client's own request cannot demand an alias.
type put [2]string

func (p put) String() string            { return p[0] }
func (p put) Source() ([]string, error) { return p[:], nil }

func newPut[Source any](id, routing, versionType string, version int64, source Source) (put, error) {
	body, err := json.Marshal(source)
	return put{
		fmt.Sprintf(`{"index":{"_id":%q,"routing":%q,"version_type":%q,"version":%d,"require_alias":true}}`, id, routing, versionType, version),
		string(body),
	}, err
}

func decimal[N ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// putItem accepts an equal version, so that a repair applies.
func putItem(item projections.Item, shard idgen.Shard, withSize bool) (put, error) {
	id, routing := decimal(item.AID), decimal(item.MID())
	if item.Gone() {
		return newPut(id, routing, "external_gte", item.Stamp(), Tombstone{AID: item.AID, Shard: shard})
	}
	doc, err := DocumentOf(item.OwnerView(item.Totals.Counts), shard)
	if err != nil {
		return put{}, err
	}
	if !withSize {
		doc.Size = 0
	}
	return newPut(id, routing, "external_gte", item.Stamp(), doc)
}

// checkpointDocument is a checkpoint as an index stores it.
type checkpointDocument struct {
	Stored struct {
		projections.Checkpoint
		Totals eventlog.Sequence // stands for the mark's Sequence, which is stored as zero
	} `json:"checkpoint"`
}

func documentOfCheckpoint(at projections.Checkpoint) (d checkpointDocument) {
	d.Stored.Checkpoint, d.Stored.Totals = at, at.Sequence
	d.Stored.Sequence = 0
	return d
}

func checkpointID(shard idgen.Shard) string { return fmt.Sprintf("checkpoint-%d", shard) }

// Apply implements projections.Model. The checkpoint goes last and alone. Documents
// that were written without it do no harm, as their versions keep them in order.
func (e *Engine) Apply(ctx context.Context, batch projections.Batch) error {
	err := e.apply(ctx, batch, true)
	if errorType(err) == unknownField { // An index of format 1 has no field for sizes.
		return e.apply(ctx, batch, false)
	}
	return err
}

func (e *Engine) apply(ctx context.Context, batch projections.Batch, withSizes bool) error {
	var (
		puts []put
		size int
	)
	for i, item := range batch.Items {
		if item.MID() != 0 { // Otherwise it has no place in the index.
			p, err := putItem(item, batch.Shard, withSizes)
			if err != nil {
				return err
			}
			puts, size = append(puts, p), size+len(p[1])
		}
		if size >= bulkBytes || i == len(batch.Items)-1 && size > 0 {
			// A conflict means that a newer document is there already.
			if _, err := e.bulk(ctx, batch.Build, puts); err != nil {
				return err
			}
			puts, size = nil, 0
		}
	}

	// The turn is the version, which the cluster accepts only once.
	p, err := newPut(checkpointID(batch.Shard), checkpointRouting, "external", int64(batch.Turn), documentOfCheckpoint(batch.Checkpoint))
	if err != nil {
		return err
	}
	conflict, err := e.bulk(ctx, batch.Build, []put{p})
	if conflict {
		return projections.ErrOvertaken
	}
	return err
}

// bulk returns once every document is stored or has met a conflict, and reports whether any did.
func (e *Engine) bulk(ctx context.Context, build projections.Build, puts []put) (conflict bool, err error) {
	err = retry.Policy{First: 20 * time.Millisecond, Longest: time.Second, Patience: bulkPatience}.Do(ctx, func() error {
		request := e.client.Bulk().Index(e.writeAlias(build)).FilterPath("items.*.status", "items.*.error")
		for _, p := range puts {
			request.Add(p)
		}
		reply, err := request.Do(ctx)
		if err != nil {
			return classify(err)
		} else if len(reply.Items) != len(puts) {
			return unavailable("could answer only in part", nil)
		}

		var again []put
		for i, item := range reply.Items {
			switch outcome := outcomeOf(item["index"], puts[i]); {
			case outcome == nil:
			case errors.Is(outcome, errConflict):
				conflict = true
			case errors.Is(outcome, ErrUnavailable):
				again, err = append(again, puts[i]), outcome
			default:
				return outcome
			}
		}
		puts = again
		return retry.Again(err)
	})
	return conflict, err
}

var errConflict = errors.New("version conflict")

func outcomeOf(item *es.BulkResponseItem, p put) error {
	switch {
	case item == nil:
		return unavailable("could answer only in part", nil)
	case item.Status == http.StatusOK, item.Status == http.StatusCreated:
		return nil
	case item.Status == http.StatusConflict:
		return errConflict
	case item.Status == http.StatusBadRequest:
		// Sending it again would not help, and leaving it out would lose it: the shard stops here.
		return fmt.Errorf("the search cluster refuses the document %s: %w", p, &es.Error{Status: item.Status, Details: item.Error})
	default:
		return classify(&es.Error{Status: item.Status, Details: item.Error})
	}
}

// Checkpoints implements projections.Model.
func (e *Engine) Checkpoints(ctx context.Context, build projections.Build) (projections.Checkpoints, error) {
	request := e.client.Mget()
	for shard := range idgen.Shard(e.storeShards()) {
		request.Add(es.NewMultiGetItem().Index(e.index(build)).Id(checkpointID(shard)).Routing(checkpointRouting))
	}
	reply, err := request.Do(ctx)
	if err != nil {
		return nil, classify(err)
	}
	all := projections.Checkpoints{}
	for _, doc := range reply.Docs {
		if doc.Error != nil {
			return nil, classify(&es.Error{Status: http.StatusServiceUnavailable, Details: doc.Error})
		}
		if doc.Found {
			var d checkpointDocument
			if err := json.Unmarshal(doc.Source, &d); err != nil {
				return nil, fmt.Errorf("decode %s: %w", doc.Id, err)
			}
			at := d.Stored.Checkpoint
			at.Sequence = d.Stored.Totals
			// An index that was copied or restored has another build's name in it, and may have other versions.
			at.Build, at.Turn = build, projections.Turn(*doc.Version)
			all[at.Shard] = at
		}
	}
	return all, nil
}
