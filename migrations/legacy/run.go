package legacy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/job"
	"github.com/gaojian/gaojian/projections"
)

const (
	idlePoll = 100 * time.Millisecond
	// saveEvery bounds the work that a restart repeats, and how late the reported lag is.
	saveEvery = 300 * time.Millisecond
)

// run is one instance's turn at the job.
type run struct {
	*job.Run[State]
	sides
	adopter *Adopter
	binlog  *binlog // nil until it is needed
	saved   time.Time
}

func (a *Adopter) run(ctx context.Context, held *job.Run[State]) (err error) {
	r := &run{Run: held, adopter: a, sides: sides{store: a.store}}
	if r.State.Phase.ended() {
		return r.enter(ctx, r.State.Phase)
	}
	if r.Steering().Cancel && !r.State.Phase.changing() {
		return job.ErrCancelled
	}
	if r.source, err = a.openSource(ctx, r.State); err != nil {
		if r.Steering().Cancel {
			return job.ErrCancelled
		}
		return err
	}
	defer r.source.Close()
	defer r.closeBinlog()

	switch r.State.Phase {
	case CuttingOver:
		err = r.cutOver(ctx)
	case Opening:
		err = r.open(ctx)
	case RollingBack:
		err = r.rollBack(ctx)
	default:
		err = r.enter(ctx, r.State.Phase)
	}
	for err == nil && !r.State.Phase.ended() {
		err = r.step(ctx)
	}
	// Failing between two masters would leave neither taking writes.
	if f := fault.From(err); err != nil && r.State.Phase.changing() && f.Code != fault.Unavailable {
		return fault.New(fault.Unavailable, "HANDOVER_STUCK", "the change of master cannot go on").Because(err)
	}
	return err
}

func (p Phase) changing() bool { return p == CuttingOver || p == Opening || p == RollingBack }

func (r *run) closeBinlog() {
	if r.binlog != nil {
		r.binlog.syncer.Close()
		r.binlog = nil
	}
}

func (r *run) save(ctx context.Context) error {
	r.saved = time.Now()
	return r.Save(ctx)
}

// step catches up with the master, and then does a little of whatever else is due.
func (r *run) step(ctx context.Context) error {
	if err := r.catchUp(ctx, nil); err != nil {
		return err
	}
	if time.Since(r.saved) > saveEvery {
		if err := errors.Join(r.save(ctx), r.carryDue(ctx)); err != nil {
			return err
		}
	}
	if r.State.Sweep != nil {
		return r.sweep(ctx)
	}
	if r.State.Request != "" && !r.State.Answered {
		return r.act(ctx)
	}
	if requests := r.Steering().Signals; len(requests) > 0 && requests[0] != r.State.Request {
		return r.takeUp(ctx, requests[0])
	}
	r.Report(string(r.State.Phase), 0, 0)
	select {
	case <-time.After(idlePoll):
	case <-ctx.Done():
	}
	return r.Pace(ctx, 0)
}

// sweep carries the next chunk of archives. The first sweep is the backfill, and later ones repair.
func (r *run) sweep(ctx context.Context) error {
	sweep, limit := r.State.Sweep, batchSize
	if rate := r.Steering().Rate; rate > 0 { // Small chunks keep the waits between rounds short.
		limit = int(min(rate/4+1, batchSize))
	}
	pairs, last, err := r.after(ctx, sweep.After, limit)
	if err != nil {
		return err
	}
	if err := r.carryPairs(ctx, pairs, scope{after: sweep.After, last: last}); err != nil {
		return err
	}
	sweep.After, sweep.Done = last, sweep.Done+int64(len(pairs))
	activity := "comparing"
	if r.State.Phase == Backfilling {
		activity = string(Backfilling)
	}
	r.Report(activity, sweep.Done, max(sweep.Done, r.source.Tables()[0].Rows))
	if last != lastAID {
		return r.Pace(ctx, len(pairs))
	}
	if r.State.Sweep = nil; r.State.Phase == Backfilling {
		r.State.Phase = Following
	}
	return errors.Join(r.catchUp(ctx, nil), r.save(ctx))
}

// carryDue looks again at the archives whose timers legacy's mastery holds back,
// since a row that is open from a time onward says so without changing.
func (r *run) carryDue(ctx context.Context) error {
	if r.State.Phase != Following {
		return nil
	}
	var due []idgen.AID
	for _, shard := range r.store.Shards() {
		aids, err := shard.Due(ctx, batchSize/len(r.store.Shards()))
		if err != nil {
			return err
		}
		due = append(due, aids...)
	}
	return r.carry(ctx, due)
}

// catchUp carries every change that the master had made when it was called, and gives each batch to also.
func (r *run) catchUp(ctx context.Context, also func([]idgen.AID) error) (err error) {
	began := time.Now()
	carry := func(aids []idgen.AID) error {
		if err := r.carry(ctx, aids); err != nil || also == nil {
			return err
		}
		return also(aids)
	}
	if r.State.Phase.inward() {
		err = r.followBinlog(ctx, carry)
	} else {
		err = r.followLogs(ctx, carry)
	}
	if err == nil {
		r.State.Rounds, r.State.AsOf = r.State.Rounds+1, began
	}
	return err
}

func (r *run) followBinlog(ctx context.Context, carry func([]idgen.AID) error) error {
	end, err := r.source.binlogEnd(ctx)
	if err != nil {
		return err
	}
	if r.binlog == nil {
		if r.binlog, err = r.source.openBinlog(ctx, r.State.Binlog); err != nil {
			return err
		}
	}
	if end.before(r.binlog.at) {
		return refusal("BINLOG_PURGED", "the binlog has been reset, or has lost its end; %s", resume)
	}
	for r.binlog.at.before(end) {
		aids, err := r.binlog.changes(ctx, end)
		if err == nil {
			err = carry(aids)
		}
		if err != nil {
			r.closeBinlog() // It has read past what was carried.
			return err
		}
		if r.State.Binlog = r.binlog.safe; len(aids) >= batchSize {
			if err := r.save(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) followLogs(ctx context.Context, carry func([]idgen.AID) error) error {
	ends, err := r.adopter.tails(ctx)
	if err != nil {
		return err
	}
	for more := true; more; {
		var aids []idgen.AID
		tails := slices.Clone(r.State.Tails)
		more = false
		for i, shard := range r.store.Shards() {
			changed, err := r.advance(ctx, shard, &tails[i], ends[i])
			if errors.Is(err, projections.ErrNewEra) || errors.Is(err, projections.ErrHistoryLost) {
				return refusal("HISTORY_LOST", "shard %d was restored or lost history, so legacy may be ahead of it; to overwrite legacy all the same, %s", i, resume)
			} else if err != nil {
				return err
			}
			aids = append(aids, changed...)
			more = more || tails[i].Log.Position < ends[i].Log.Position || tails[i].Totals < ends[i].Totals
		}
		if err := carry(slices.Compact(slices.Sorted(slices.Values(aids)))); err != nil {
			return err
		}
		r.State.Tails = tails
	}
	return nil
}

// advance moves a tail a page toward end, and returns the archives that changed on the way.
func (r *run) advance(ctx context.Context, shard *dbproxy.Shard, tail *Tail, end Tail) (aids []idgen.AID, err error) {
	limit := batchSize/len(r.store.Shards()) + 1
	if tail.Log.Position != end.Log.Position || tail.Log.Era != end.Log.Era {
		page, err := projections.ReadLog(ctx, shard, tail.Log, limit)
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Entries {
			if entry.Kind == events.KindArchive && entry.Origin != events.OriginLegacy {
				aids = append(aids, entry.AID)
			}
		}
		tail.Log = page.Next
	}
	var changes []dbproxy.TotalsChange
	if r.source.HasCounts() && tail.Totals < end.Totals {
		if changes, _, err = shard.ChangedTotals(ctx, tail.Totals, limit); err != nil {
			return nil, err
		}
	}
	for _, change := range changes {
		aids, tail.Totals = append(aids, change.AID), change.Sequence
	}
	if len(changes) < limit {
		tail.Totals = max(tail.Totals, end.Totals)
	}
	return aids, nil
}

// tails returns the present end of every shard's changes.
func (a *Adopter) tails(ctx context.Context) ([]Tail, error) {
	tails := make([]Tail, len(a.store.Shards()))
	for i, shard := range a.store.Shards() {
		head, err := shard.Head(ctx)
		if err != nil {
			return nil, err
		}
		tails[i] = Tail{Log: head.Mark(head.Position), Totals: head.Sequence}
	}
	return tails, nil
}
