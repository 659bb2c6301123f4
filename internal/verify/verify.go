// Package verify proves that the logs, the snapshots and the read models agree,
// while writes go on.
//
// It works a page at a time, shard by shard: first along the log, then along the
// aids. A read model is blamed only for what its own checkpoint says it includes,
// so lag is never taken for damage.
package verify

import (
	"context"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
)

const (
	logPage     = 5000
	archivePage = 1000
)

// The subjects of findings, besides the read models.
const (
	subjectLog      = "log"
	subjectSnapshot = "snapshot"
)

// Verifier checks one store and its read models.
type Verifier struct {
	store  *dbproxy.Store
	models []projections.Model
}

// New returns a verifier. Something else must be running the models' projectors.
func New(store *dbproxy.Store, models ...projections.Model) *Verifier {
	return &Verifier{store: store, models: models}
}

// place is where a page starts.
type place struct {
	shard    idgen.Shard
	archives bool // or else the log
	after    int64
}

const placeFormat = "%d-%t-%d"

// check is the work on one page.
type check struct {
	*apiv1.VerifyResponse
	shard  *dbproxy.Shard
	repair bool
}

func (c *check) report(subject string, aid idgen.AID, problem apiv1.Problem, detail string, fields ...string) *apiv1.Finding {
	finding := &apiv1.Finding{Shard: int32(c.shard.Number()), Aid: int64(aid), Subject: subject, Problem: problem, Detail: detail, Fields: fields}
	c.Findings = append(c.Findings, finding)
	return finding
}

// Page checks the page that the request's token names.
func (v *Verifier) Page(ctx context.Context, req *apiv1.VerifyRequest) (*apiv1.VerifyResponse, error) {
	shards := v.store.Shards()
	var at place
	if token := req.GetPageToken(); token != "" {
		if _, err := fmt.Sscanf(token, placeFormat, &at.shard, &at.archives, &at.after); err != nil || at.shard < 0 || int(at.shard) >= len(shards) {
			return nil, fault.BadField("page_token", "is damaged; start again without it")
		}
	}
	c := &check{VerifyResponse: new(apiv1.VerifyResponse), shard: shards[at.shard], repair: req.GetRepair()}

	if at.archives {
		last, err := c.archives(ctx, v.models, idgen.AID(at.after))
		if err != nil {
			return nil, err
		}
		if at.after = int64(last); last == idgen.MaxAID {
			at = place{shard: at.shard + 1}
		}
	} else {
		last, more, err := c.log(ctx, events.Position(at.after))
		if err != nil {
			return nil, err
		}
		if at.after = int64(last); !more {
			at = place{shard: at.shard, archives: true}
		}
	}
	if int(at.shard) < len(shards) {
		c.NextPageToken = fmt.Sprintf(placeFormat, at.shard, at.archives, at.after)
	}
	return c.VerifyResponse, nil
}

// archives checks the archives that follow an aid, and returns the last aid that the page covers.
func (c *check) archives(ctx context.Context, models []projections.Model, after idgen.AID) (idgen.AID, error) {
	// The models are read first, so that whatever they hold, the shard has too.
	last := idgen.MaxAID
	scans := make([]scan, len(models))
	for i, model := range models {
		var err error
		if scans[i], err = c.scan(ctx, model, after, archivePage); err != nil {
			return 0, err
		}
		if docs := scans[i].docs; len(docs) == archivePage {
			last = min(last, docs[len(docs)-1].AID)
		}
	}
	records, _, err := c.shard.Scan(ctx, after, archivePage)
	if err != nil {
		return 0, err
	}
	if len(records) == archivePage {
		last = min(last, records[len(records)-1].AID)
	}
	for len(records) > 0 && records[len(records)-1].AID > last {
		records = records[:len(records)-1]
	}
	c.Archives = int32(len(records))

	items, unsound, err := c.snapshots(ctx, records)
	if err != nil {
		return 0, err
	}
	for _, s := range scans {
		if err := c.model(ctx, s.within(last, unsound), items); err != nil {
			return 0, err
		}
	}
	return last, nil
}
