// Package command carries out every change to a stream, whether from the API, an import or a timer.
//
// Run is the write loop for streams of any kind: load, decide, append. Deciding happens inside the
// shard's group commit, on state read under its lock, so there are no conflicts to retry. A call
// that succeeds is durable, and takes effect once for each request id.
//
// Service is the commands on archives. It gathers what package archive needs to decide them, such as ids, and calls Run.
package command

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Service executes commands on archives.
type Service struct {
	store  *dbproxy.Store
	aids   *idgen.Pool
	cids   []*idgen.Generator // shared out among the shards
	narrow *control.NarrowIDs

	trashLife   time.Duration
	flows       currentFlows
	dispatchers dispatchers
	held        held
	// switchesReadIn is, by shard, the last era in which the timers have read the switches.
	switchesReadIn dbproxy.PerShard[atomic.Int64]
	// loading is whether the last imports all made new archives, as the next then likely will.
	loading atomic.Bool
}

// Option changes a default of New.
type Option func(*Service)

// WithTrashLife has the trash purge an archive that long after it was deleted.
func WithTrashLife(life time.Duration) Option { return func(s *Service) { s.trashLife = life } }

// WithFlows has revisions that start production from now on take these flows.
func WithFlows(flows flow.Set) Option { return func(s *Service) { s.flows.Store(&flows) } }

// New returns a service that writes to store.
func New(store *dbproxy.Store, options ...Option) *Service {
	ctl := store.Control()
	s := &Service{store: store, aids: idgen.NewPool(ctl.IDs(control.AIDs)), narrow: ctl.NarrowIDs()}
	s.flows.Store(new(flow.Set))
	for range min(ctl.Shards(), cidGenerators) {
		s.cids = append(s.cids, ctl.IDs(control.CIDs))
	}
	for _, option := range options {
		option(s)
	}
	return s
}

// An archive has one aid and often several cids.
const cidGenerators = 2

// Order is a command for one archive.
type Order struct {
	Call
	AID     idgen.AID
	Command archive.Command
	// Counts, for an Import, become the totals unless interactions have been merged into them.
	Counts *archive.Counts
	// Counters, if not nil, are the only ones that Counts sets.
	Counters []archive.Counter
}

// Result is how an order ended. If Err is set, nothing else is.
type Result struct {
	archive.Archive
	Counts  archive.Counts
	Mark    eventlog.Mark // a read model that has reached it shows this archive
	Created bool
	Changed bool               // false if there was nothing to change, or the reply is from a receipt
	Leases  []eventlog.Version // that a worker was given or kept
	Err     error
}

// Submit creates an archive. The call's request id picks the shard, so that a
// retry meets the first attempt's receipt. With no id, any healthy shard will do.
func (s *Service) Submit(ctx context.Context, call Call, submit archive.Submit) Result {
	if err := call.validate(submit); err != nil {
		return Result{Err: err}
	}
	request := call.RequestToCreate(archive.Kind.Number, submit.MID)
	shard := shardFor(s.store, request)
	if call.RequestID == "" && !shard.Healthy() {
		shard = s.healthyOr(shard)
	}
	for {
		issue := s.narrow.Issue()
		aid, err := s.takeAID(ctx, issue, submit.MID, shard.Number())
		result := Result{Err: err}
		if err == nil {
			result = s.run(ctx, shard, issue, &work{Order: Order{Call: call, AID: aid, Command: submit}, request: request})[0]
		}
		if !errors.Is(result.Err, archive.ErrAIDTaken) && !s.replan(ctx, issue, result.Err) { // An import can take an aid.
			return result
		}
	}
}

func (s *Service) healthyOr(sick *dbproxy.Shard) *dbproxy.Shard {
	shards := s.store.Shards()
	for _, i := range rand.Perm(len(shards)) {
		if shards[i].Healthy() {
			return shards[i]
		}
	}
	return sick
}

// Execute carries out an order for an archive that the caller names.
func (s *Service) Execute(ctx context.Context, order Order) Result {
	return s.ExecuteAll(ctx, []Order{order})[0]
}

// ExecuteAll carries out orders, each on its own merits, and those for one
// archive in turn. The shards work at the same time, and commit once each.
func (s *Service) ExecuteAll(ctx context.Context, orders []Order) []Result {
	results := make([]Result, len(orders))
	byShard := map[*dbproxy.Shard][]*work{}
	for i, order := range orders {
		if results[i].Err = order.validate(order.Command); results[i].Err == nil {
			stream := archive.Kind.Stream(order.AID)
			shard := s.store.ShardOf(stream)
			byShard[shard] = append(byShard[shard], &work{Order: order, request: order.RequestOn(stream), index: i})
		}
	}

	runShard := func(shard *dbproxy.Shard, works []*work) {
		issue := s.narrow.Issue()
		for i, result := range s.run(ctx, shard, issue, works...) {
			if s.replan(ctx, issue, result.Err) {
				result = s.run(ctx, shard, s.narrow.Issue(), works[i])[0]
			}
			if errors.Is(result.Err, archive.ErrRemoverUnknown) {
				result = s.restoreByLog(ctx, shard, works[i])
			}
			results[works[i].index] = result
		}
	}
	var running sync.WaitGroup
	for shard, works := range byShard {
		if len(byShard) == 1 {
			runShard(shard, works)
		} else {
			running.Go(func() { runShard(shard, works) })
		}
	}
	running.Wait()
	return results
}

func (s *Service) run(ctx context.Context, shard *dbproxy.Shard, issue *control.Issue, works ...*work) []Result {
	results := make([]Result, len(works))
	writes := make([]Write[idgen.AID, *archive.Archive], len(works))
	if first := works[0]; len(works) == 1 && first.Origin == eventlog.OriginAPI && (first.Trace != "" || !first.continues()) {
		var span commandSpan
		first.Trace, span = startSpan(first.Trace, first.Command)
		defer func() { span.end(cmp.Or(results[0].AID, first.AID), results[0].Err) }()
	}
	for i, w := range works {
		w.service, w.issue = s, issue
		if err := cmp.Or(w.awaitSalvage(ctx, shard), w.takeCIDs(ctx, s.cidsFor(w, shard.Number()))); err != nil {
			for i := range results {
				results[i].Err = err
			}
			return results
		}
		writes[i] = w.write()
	}
	for i, outcome := range Run(ctx, shard, archive.Kind, writes...) {
		results[i] = s.finish(ctx, shard, outcome)
	}
	if works[0].imports() {
		s.loading.Store(!works[0].DryRun && !slices.ContainsFunc(results, func(r Result) bool { return !r.Created }))
	}
	return results
}
