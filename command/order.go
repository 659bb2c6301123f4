package command

import (
	"cmp"
	"context"
	"slices"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Order is a command for one archive.
type Order struct {
	Call
	AID     idgen.AID
	Command archive.Command
	// Counts, for an Import, become the totals unless interactions have been merged into them.
	Counts *archive.Counts
	// Counters, if not nil, are the only ones that Counts sets.
	Counters []archive.Counter

	// The service fills these in.
	request    dbproxy.Request
	cids       []idgen.CID // unused ones, for the command's new parts
	claims     archive.Claims
	categories category.List
	idTerm     idgen.Term // of the plan under which its ids were taken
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

// prepare gathers what deciding an order needs, since under the head's lock is no place to wait for it.
// It returns the order as the write loop takes it.
func (s *Service) prepare(ctx context.Context, shard *dbproxy.Shard, o *Order) (Write[idgen.AID, *archive.Archive], error) {
	err := cmp.Or(o.awaitSalvage(ctx, shard), s.takeIDs(ctx, shard.Number(), o))
	if err == nil {
		o.claims, err = s.claimUploads(ctx, shard, o)
	}
	write := Write[idgen.AID, *archive.Archive]{
		Call: o.Call, ID: o.AID, Request: o.request,
		LikelyNew:  o.submits() || o.imports() && s.loading.Load(),
		LargeReply: o.Origin == eventlog.OriginAPI && !o.submits() && !o.continues(),
	}
	write.Decide = func(before *archive.Archive, now dbproxy.Moment, totals dbproxy.Totals) (stored decider.Decision[*archive.Archive], err error) {
		if o.Owner != 0 && before.MID() != o.Owner && !o.submits() {
			return stored, archive.ErrNotFound
		}
		if err := o.admit(now.Admission, before); err != nil {
			return stored, err
		}
		decision, err := archive.Decide(*before, o.Command, s.given(o, now))
		if err != nil {
			return stored, err
		}
		stored, err = decision.Stored()
		stored.Totals = o.wantedTotals(totals)
		if o.continues() {
			stored.Trace = eventlog.Trace(before.Run.GetTrace())
		}
		return stored, err
	}
	if o.Origin == eventlog.OriginImport {
		// A call's thousand small rows can name a thousand large archives, and its reply needs none of their texts.
		write.Trim = func(a *archive.Archive) *archive.Archive { return &archive.Archive{AID: a.AID, State: a.State} }
	}
	return write, err
}

// given returns what an order's decision takes from the world.
func (s *Service) given(o *Order, now dbproxy.Moment) archive.Given {
	return archive.Given{
		Era: now.Era, Next: now.Position + 1, Now: now.Now, CIDs: o.cids, Claims: o.claims, TrashLife: s.trashLife, Flows: *s.flows.Load(), Trace: o.Trace,
		ExpectedVersion: o.ExpectedVersion, ByCreator: o.Owner != 0, PurgesOff: s.purgesOff(now.Head), Sharing: now.Admission.Mode == WeAreMaster,
		Categories: o.categories,
	}
}

// awaitSalvage makes a purge wait until any lock that the shard has lost is in place again. Other commands can be undone.
func (o *Order) awaitSalvage(ctx context.Context, shard *dbproxy.Shard) error {
	if _, purges := o.Command.(archive.Purge); !purges {
		return nil
	}
	head, err := shard.Head(ctx)
	if err != nil {
		return err
	}
	return shard.AwaitSalvage(ctx, head.Era, dbproxy.NoWitness)
}

func (o *Order) submits() bool {
	_, is := o.Command.(archive.Submit)
	return is
}

func (o *Order) imports() bool {
	_, is := o.Command.(archive.Import)
	return is
}

// continues reports whether the order is a later step in producing a revision. It then belongs in the trace of the call that made the revision.
func (o *Order) continues() bool {
	switch o.Command.(type) {
	case archive.Claim, archive.Answer, archive.Wake:
		return true
	default:
		return false
	}
}

// wantedTotals returns what the order makes of an archive's totals, or nil if it says nothing about them.
func (o *Order) wantedTotals(totals dbproxy.Totals) *dbproxy.Sums {
	hasInteractions := totals.Sequence != 0 && !totals.Imported
	switch {
	case o.Counts == nil:
		return nil
	case hasInteractions && o.Origin != eventlog.OriginLegacy: // An import must not overwrite them.
	case o.Counters == nil:
		totals.Counts = *o.Counts
	default:
		for _, counter := range o.Counters {
			totals.Counts[counter] = o.Counts[counter]
		}
	}
	return new(totals.Counts)
}

// finish returns the result of an outcome, and wakes the workers who wait for the tasks that it queued.
func (s *Service) finish(ctx context.Context, shard *dbproxy.Shard, outcome Outcome[*archive.Archive]) Result {
	if outcome.Err != nil {
		return Result{Err: outcome.Err}
	}
	for _, q := range outcome.Queues.To {
		waited := func(old eventlog.Queue) bool {
			return old.Step == q.Step && old.Status == q.Status && old.Tasks >= q.Tasks
		}
		if q.Status == flow.InQueue(flow.Waiting) && q.Step != flow.Review && !slices.ContainsFunc(outcome.Queues.From, waited) {
			s.dispatchers.wake(q.Step)
		}
	}
	result := Result{Archive: *outcome.State, Counts: outcome.Counts, Mark: outcome.Mark, Created: outcome.Created, Changed: outcome.Changed, Leases: outcome.Leases}
	if message := result.FailureReason(); message != 0 && result.Reasons.Failure == "" {
		texts, err := shard.Texts(ctx, []eventlog.Position{message})
		if err != nil {
			return Result{Err: err}
		}
		result.Reasons.Failure = string(texts[message])
	}
	return result
}
