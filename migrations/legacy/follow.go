package legacy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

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
		read, err := r.binlog.changes(ctx, end)
		if err == nil && read.schemaChanged {
			err = r.reviewSchema(ctx)
		}
		if err == nil {
			err = carry(read.aids)
		}
		if err != nil {
			r.closeBinlog() // It has read past what was carried.
			return err
		}
		if read.needsSweep {
			r.requestSweep(read.problem)
		}
		r.State.Binlog = r.binlog.safe
		if len(read.aids) >= batchSize {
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
	if err := r.checkEras(); err != nil {
		return err
	}
	for i, shard := range r.store.Shards() {
		// Legacy's rows may be the only record of takedowns that a restored shard has lost.
		if err := shard.AwaitSalvage(ctx, r.State.Tails[i].Log.Era, dbproxy.LegacyWitness); err != nil {
			return err
		}
	}
	for more := true; more; {
		var aids []idgen.AID
		tails := slices.Clone(r.State.Tails)
		more = false
		for i, shard := range r.store.Shards() {
			changed, err := r.advance(ctx, shard, &tails[i], ends[i])
			if errors.Is(err, projections.ErrNewEra) || errors.Is(err, projections.ErrHistoryLost) {
				return errHistoryLost(i)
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

// checkEras stops write-back if a shard has been seen in a later era than the one being followed.
func (r *run) checkEras() error {
	for i, shard := range r.store.Shards() {
		if shard.Era() > r.State.Tails[i].Log.Era {
			return errHistoryLost(i)
		}
	}
	return nil
}

func errHistoryLost(shard int) error {
	return refusal("HISTORY_LOST", "shard %d was restored or lost history, so legacy may be ahead of it; to overwrite legacy all the same, %s", shard, resume)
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
			if archive.AIDOf(entry) != 0 && entry.Type == eventlog.TypeChange && entry.Origin != eventlog.OriginLegacy {
				aids = append(aids, archive.AIDOf(entry))
			}
		}
		tail.Log = page.Next
	}
	var changes []dbproxy.TotalsChange[idgen.AID]
	if r.source.HasCounts() && tail.Totals < end.Totals {
		if changes, _, err = command.Archives(shard).ChangedTotals(ctx, tail.Totals, limit); err != nil {
			return nil, err
		}
	}
	var counted []idgen.AID
	for _, change := range changes {
		counted, tail.Totals = append(counted, change.ID), change.Sequence
	}
	if len(changes) < limit {
		tail.Totals = max(tail.Totals, end.Totals)
	}
	if len(counted) == 0 {
		return aids, nil
	}
	// A view is no reason to write over a waived row.
	listed, err := r.adopter.problemsIn(ctx, scope{aids: counted})
	return append(aids, slices.DeleteFunc(counted, func(aid idgen.AID) bool { return listed[aid].Waived })...), err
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
