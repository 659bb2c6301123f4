// Package verify proves that the logs, the snapshots and the read models agree,
// while writes go on.
//
// It works a page at a time, shard by shard: first along the log for gaps, then along
// each kind's ids for everything else. A read model is blamed only for what its own checkpoint says it includes,
// so lag is never taken for damage.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/projections"
)

const (
	logPage    = 20_000
	streamPage = 1000
	// scanPage leaves room for a model's documents that have no archive.
	scanPage = 2 * streamPage
)

// The subjects of findings, besides the read models.
const (
	subjectLog      = "log"
	subjectSnapshot = "snapshot"
)

// Verifier checks one store and its read models.
type Verifier struct {
	store      *dbproxy.Store
	kinds      []decider.Untyped
	models     []projections.Model
	media      *media.Place // may be nil
	onlyModels bool
}

// New returns a verifier of the streams of some kinds, which must include archives. Something else must be running the models' projectors.
func New(store *dbproxy.Store, kinds []decider.Untyped, models ...projections.Model) *Verifier {
	return &Verifier{store: store, kinds: kinds, models: models}
}

// NewForModels returns a verifier that takes the snapshots on trust, and checks only the models.
func NewForModels(store *dbproxy.Store, models ...projections.Model) *Verifier {
	return &Verifier{store: store, kinds: []decider.Untyped{archive.Kind.Untyped()}, models: models, onlyModels: true}
}

// phase is a part of the work on a shard.
type phase int

const (
	alongLog phase = iota
	alongStreams
	alongCreators // belongs to no shard, and is done with the last
	alongFiles    // likewise
)

// place is where a page starts.
type place struct {
	shard idgen.Shard
	phase phase
	kind  int // an index into the verifier's kinds
	after int64
	// logHasGap is what the shard's first phase has found so far.
	logHasGap bool
}

const placeFormat = "%d-%d-%d-%t"

// token returns the place as a page token. The kind follows a dot, and the first kind is left out, as in tokens from older programs.
func (at place) token() string {
	token := fmt.Sprintf(placeFormat, at.shard, at.phase, at.after, at.logHasGap)
	if at.kind > 0 {
		token += "." + strconv.Itoa(at.kind)
	}
	return token
}

func (v *Verifier) parseToken(token string) (at place, err error) {
	token, kind, hasKind := strings.Cut(token, ".")
	_, err = fmt.Sscanf(token, placeFormat, &at.shard, &at.phase, &at.after, &at.logHasGap)
	if err == nil && hasKind {
		at.kind, err = strconv.Atoi(kind)
	}
	if err != nil || at.shard < 0 || v.done(at) || at.phase < alongLog || at.phase > alongFiles || at.kind < 0 || at.kind >= len(v.kinds) || at.after < 0 {
		return at, fault.BadField("page_token", "is damaged; start again without it")
	}
	return at, nil
}

func (v *Verifier) startOf(shard idgen.Shard) place {
	if v.onlyModels {
		return place{shard: shard, phase: alongStreams}
	}
	return place{shard: shard}
}

func (v *Verifier) done(at place) bool { return int(at.shard) >= len(v.store.Shards()) }

// check is the work on one page.
type check struct {
	*apiv1.VerifyResponse
	store      *dbproxy.Store
	media      *media.Place // may be nil
	shard      *dbproxy.Shard
	began      dbproxy.Head // as it was before anything else was read
	repair     bool
	onlyModels bool
	logHasGap  bool

	wrongSnapshots []wrongSnapshot
}

func (c *check) report(subject string, aid idgen.AID, problem apiv1.Problem, detail string, fields ...string) *apiv1.Finding {
	finding := &apiv1.Finding{Shard: int32(c.shard.Number()), Aid: int64(aid), Subject: subject, Problem: problem, Detail: detail, Fields: fields}
	c.Findings = append(c.Findings, finding)
	return finding
}

// Page checks the page that the request's token names.
func (v *Verifier) Page(ctx context.Context, req *apiv1.VerifyRequest) (*apiv1.VerifyResponse, error) {
	at := v.startOf(0)
	if token := req.GetPageToken(); token != "" {
		var err error
		if at, err = v.parseToken(token); err != nil {
			return nil, err
		}
	}
	page, next, err := v.check(ctx, at, req.GetRepair())
	if err != nil {
		return nil, err
	}
	if !v.done(next) {
		page.NextPageToken = next.token()
	}
	return page, nil
}

// check checks one page, and returns where the next starts.
func (v *Verifier) check(ctx context.Context, at place, repair bool) (*apiv1.VerifyResponse, place, error) {
	c := &check{
		VerifyResponse: new(apiv1.VerifyResponse), store: v.store, media: v.media, shard: v.store.Shards()[at.shard],
		repair: repair, onlyModels: v.onlyModels, logHasGap: at.logHasGap,
	}
	var err error
	if c.began, err = c.shard.Head(ctx); err != nil {
		return nil, at, err
	}
	following := v.startOf(at.shard + 1)
	switch at.phase {
	case alongLog:
		last, more, err := c.log(ctx, eventlog.Position(at.after))
		at.after, at.logHasGap = int64(last), c.logHasGap
		if !more {
			at.phase, at.after = alongStreams, 0
		}
		return c.VerifyResponse, at, err
	case alongStreams:
		kind := v.kinds[at.kind]
		last, err := c.streams(ctx, kind, v.models, eventlog.StreamID(at.after))
		switch {
		case last != kind.MaxID:
			at.after = int64(last)
		case at.kind+1 < len(v.kinds):
			at.kind, at.after = at.kind+1, 0
		case v.done(following):
			at = place{shard: at.shard, phase: alongCreators}
		default:
			at = following
		}
		return c.VerifyResponse, at, err
	case alongCreators:
		last, err := c.sizes(ctx, v.models, idgen.MID(at.after))
		at.after = int64(last)
		if last == 0 {
			at.phase = alongFiles
		}
		return c.VerifyResponse, at, err
	default:
		if v.media == nil {
			return c.VerifyResponse, following, nil
		}
		last, err := c.files(ctx, media.ID(at.after))
		at.after = int64(last)
		if last == media.MaxID {
			at = following
		}
		return c.VerifyResponse, at, err
	}
}

// streams checks a page of one kind's streams that follow an id, and returns the last id that the page covers.
func (c *check) streams(ctx context.Context, kind decider.Untyped, models []projections.Model, after eventlog.StreamID) (eventlog.StreamID, error) {
	last, err := c.compare(ctx, kind, models, after)
	if err != nil || !c.repair {
		return last, err
	}
	rebuilt, err := c.rebuildSnapshots(ctx, kind, last)
	if err != nil || !rebuilt {
		return last, err
	}
	// The models were not compared for those streams, so the page is checked again. What stays wrong is found again too.
	repaired := slices.DeleteFunc(c.Findings, func(f *apiv1.Finding) bool { return !f.GetRepaired() })
	c.Findings, c.InFlux = nil, 0
	last, err = c.compare(ctx, kind, models, after)
	c.Findings = slices.Concat(repaired, c.Findings)
	return last, err
}

// compare holds a page of snapshots to their logs and, if they are archives, the read models to the snapshots.
func (c *check) compare(ctx context.Context, kind decider.Untyped, models []projections.Model, after eventlog.StreamID) (eventlog.StreamID, error) {
	streams := c.streamsOf(kind)
	page, err := streams.streams.PageAfter(ctx, after, streamPage)
	if err != nil {
		return 0, err
	}
	if kind.Number != archive.Kind.Number {
		return page.Through, streams.run(ctx, after, page)
	}
	var (
		reading errgroup.Group
		scans   = make([]scan, len(models))
		last    = idgen.AID(page.Through)
	)
	for i, model := range models {
		reading.Go(func() (err error) {
			scans[i], err = c.scan(ctx, model, idgen.AID(after), idgen.AID(page.Through))
			return err
		})
	}
	if err := errors.Join(streams.run(ctx, after, page), reading.Wait()); err != nil {
		return 0, err
	}
	// A scan that is full covers less, and the rest is left to the next page.
	for _, s := range scans {
		if len(s.docs) == scanPage {
			last = min(last, s.docs[scanPage-1].AID)
		}
	}
	c.Findings = slices.DeleteFunc(c.Findings, func(f *apiv1.Finding) bool { return idgen.AID(f.GetAid()) > last })
	records := slices.DeleteFunc(page.Records, func(r dbproxy.Record[eventlog.StreamID]) bool { return idgen.AID(r.ID) > last })
	c.Archives = int32(len(records))
	var items []projections.Item
	for _, record := range records {
		if r := streams.replays[record.ID]; !r.unsound {
			items = append(items, projections.NewItem(*r.stored.(*archive.Archive), record.Stored, page.Head.Era))
		}
	}
	for _, s := range scans {
		s.docs = slices.DeleteFunc(s.docs, func(d projections.Document) bool {
			r := streams.replays[eventlog.StreamID(d.AID)]
			return d.AID > last || r != nil && r.unsound
		})
		if err := c.model(ctx, s, items); err != nil {
			return 0, err
		}
	}
	if c.media != nil {
		err = c.namedFiles(ctx, items)
	}
	return eventlog.StreamID(last), err
}
