// Package command carries out every change to a stream, whether from the API, an import or a timer.
//
// Run is the write loop for streams of any kind: load, decide, append. Deciding happens inside the
// shard's commit, on state read under its lock, so there are no conflicts to retry. A call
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
	categories  *Categories
	dispatchers dispatchers
	passedOver  passedOver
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
	s := &Service{store: store, aids: idgen.NewPool(ctl.IDs(control.AIDs)), narrow: ctl.NarrowIDs(), categories: newCategories(ctl)}
	s.flows.Store(new(flow.Set))
	for range min(ctl.Shards(), cidGenerators) {
		s.cids = append(s.cids, ctl.IDs(control.CIDs))
	}
	for _, option := range options {
		option(s)
	}
	return s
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
		result := s.executeOn(ctx, shard, Order{Call: call, Command: submit, request: request})[0]
		if !errors.Is(result.Err, archive.ErrAIDTaken) { // An import can take an aid.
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
	byShard := map[*dbproxy.Shard][]int{} // indexes into orders
	for i, order := range orders {
		if results[i].Err = order.validate(order.Command); results[i].Err == nil {
			shard := s.store.ShardOf(archive.Kind.Stream(order.AID))
			byShard[shard] = append(byShard[shard], i)
		}
	}
	executeSome := func(shard *dbproxy.Shard, indexes []int) {
		some := make([]Order, len(indexes))
		for n, i := range indexes {
			some[n] = orders[i]
			some[n].request = orders[i].RequestOn(archive.Kind.Stream(orders[i].AID))
		}
		for n, result := range s.executeOn(ctx, shard, some...) {
			if errors.Is(result.Err, archive.ErrRemoverUnknown) {
				result = s.restoreByLog(ctx, shard, some[n])
			}
			results[indexes[n]] = result
		}
	}
	var running sync.WaitGroup
	for shard, indexes := range byShard {
		if len(byShard) == 1 {
			executeSome(shard, indexes)
		} else {
			running.Go(func() { executeSome(shard, indexes) })
		}
	}
	running.Wait()
	return results
}

// executeOn carries out valid orders in one commit of their shard. It fills in their ids and traces.
func (s *Service) executeOn(ctx context.Context, shard *dbproxy.Shard, orders ...Order) []Result {
	first, results := &orders[0], make([]Result, len(orders))
	if len(orders) == 1 && first.Origin == eventlog.OriginAPI && (first.Trace != "" || !first.continues()) {
		var span commandSpan
		first.Trace, span = startSpan(first.Trace, first.Command)
		defer func() { span.end(cmp.Or(results[0].AID, first.AID), results[0].Err) }()
	}
	s.categories.giveTo(ctx, orders)
	writes := make([]Write[idgen.AID, *archive.Archive], len(orders))
	for i := range orders {
		var err error
		if writes[i], err = s.prepare(ctx, shard, &orders[i]); err != nil {
			for i := range results {
				results[i].Err = err
			}
			return results
		}
	}
	outcomes := Run(ctx, shard, archive.Kind, writes...)
	for i, order := range orders {
		if s.idsOutdated(ctx, order.idTerm, outcomes[i].Err) || s.categories.outdated(ctx, &orders[i], outcomes[i].Err) {
			results[i] = s.executeOn(ctx, shard, order)[0]
		} else {
			results[i] = s.finish(ctx, shard, outcomes[i])
			s.dropUnusedClaims(ctx, order, results[i])
		}
	}
	if first.imports() {
		s.loading.Store(!first.DryRun && !slices.ContainsFunc(results, func(r Result) bool { return !r.Created }))
	}
	return results
}
