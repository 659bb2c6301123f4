package command

import (
	"context"
	"slices"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// work is an order on its way through a shard.
type work struct {
	Order
	service *Service
	index   int // among the caller's orders
	request dbproxy.Request
	issue   *control.Issue // the plan for narrow ids under which its ids were taken
	cids    []idgen.CID
}

// takeCIDs gets the ids that deciding may need, since under the head lock is no place to wait for them.
func (w *work) takeCIDs(ctx context.Context, generator idgen.Source) error {
	w.cids = make([]idgen.CID, archive.CIDsWanted(w.Command))
	for i := range w.cids {
		id, err := generator.Next(ctx)
		if err != nil {
			return err
		}
		w.cids[i] = idgen.CID(id)
	}
	return nil
}

// awaitSalvage holds a purge back until any lock that the shard has lost is in place again. Other commands can be undone.
func (w *work) awaitSalvage(ctx context.Context, shard *dbproxy.Shard) error {
	if _, purges := w.Command.(archive.Purge); !purges {
		return nil
	}
	head, err := shard.Head(ctx)
	if err != nil {
		return err
	}
	return shard.AwaitSalvage(ctx, head.Era, dbproxy.NoWitness)
}

func (w *work) submits() bool {
	_, is := w.Command.(archive.Submit)
	return is
}

func (w *work) imports() bool {
	_, is := w.Command.(archive.Import)
	return is
}

// continues reports whether the work is a later step in producing a revision. It then belongs in the trace of the call that made the revision.
func (w *work) continues() bool {
	switch w.Command.(type) {
	case archive.Claim, archive.Answer, archive.Wake:
		return true
	default:
		return false
	}
}

// write returns the work as the write loop takes it.
func (w *work) write() Write[idgen.AID, *archive.Archive] {
	write := Write[idgen.AID, *archive.Archive]{
		Call: w.Call, ID: w.AID, Request: w.request, Decide: w.decide,
		LikelyNew:  w.submits() || w.imports() && w.service.loading.Load(),
		LargeReply: w.Origin == eventlog.OriginAPI && !w.submits() && !w.continues(),
	}
	if w.Origin == eventlog.OriginImport {
		// A call's thousand small rows can name a thousand large archives, and its reply needs none of their texts.
		write.Trim = func(a *archive.Archive) *archive.Archive { return &archive.Archive{AID: a.AID, State: a.State} }
	}
	return write
}

func (w *work) decide(before *archive.Archive, now dbproxy.Moment, totals dbproxy.Totals) (stored decider.Decision[*archive.Archive], err error) {
	if w.Owner != 0 && before.MID() != w.Owner && !w.submits() {
		return stored, archive.ErrNotFound
	}
	if err := w.admit(now.Admission, before); err != nil {
		return stored, err
	}
	decision, err := archive.Decide(*before, w.Command, archive.Given{
		Era: now.Era, Next: now.Position + 1, Now: now.Now, CIDs: w.cids, TrashLife: w.service.trashLife, Flows: *w.service.flows.Load(), Trace: w.Trace,
		ByCreator: w.Owner != 0, PurgesHeld: w.service.purgesHeld(now.Head), Sharing: now.Admission.Mode == WeAreMaster,
	})
	if err != nil {
		return stored, err
	}
	stored, err = decision.Stored()
	stored.Totals = w.wantedTotals(totals)
	if w.continues() {
		stored.Trace = eventlog.Trace(before.Run.GetTrace())
	}
	return stored, err
}

// wantedTotals returns what the order makes of an archive's totals, or nil if it says nothing about them.
func (w *work) wantedTotals(totals dbproxy.Totals) *dbproxy.Sums {
	hasInteractions := totals.Sequence != 0 && !totals.Imported
	switch {
	case w.Counts == nil:
		return nil
	case hasInteractions && w.Origin != eventlog.OriginLegacy: // An import must not overwrite them.
	case w.Counters == nil:
		totals.Counts = *w.Counts
	default:
		for _, counter := range w.Counters {
			totals.Counts[counter] = w.Counts[counter]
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
