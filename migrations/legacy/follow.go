package legacy

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// catchUp carries every change that the master had made when it was called, and gives each chunk to also.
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
		if len(read.aids) >= chunkSize {
			if err := r.save(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// followLogs carries our shards' changes to legacy, a page of each shard at a time.
func (r *run) followLogs(ctx context.Context, carry func([]idgen.AID) error) error {
	ends, err := follow.Heads(ctx, r.store)
	if err != nil {
		return err
	}
	if err := r.checkEras(); err != nil {
		return err
	}
	for i, shard := range r.store.Shards() {
		// Legacy's rows may be the only record of takedowns that a restored shard has lost.
		if err := shard.AwaitSalvage(ctx, r.State.Marks[i].Log.Era, WitnessName); err != nil {
			return err
		}
	}
	for more := true; more; {
		var aids []idgen.AID
		marks := slices.Clone(r.State.Marks)
		more = false
		for i, shard := range r.store.Shards() {
			changed, next, err := r.changedSince(ctx, shard, marks[i].mark(), ends[i])
			if follow.Lost(err) {
				return errHistoryLost(i)
			} else if err != nil {
				return err
			}
			aids, marks[i] = append(aids, changed...), saved(next)
			more = more || !next.Includes(ends[i])
		}
		if err := carry(slices.Compact(slices.Sorted(slices.Values(aids)))); err != nil {
			return err
		}
		r.State.Marks = marks
	}
	return nil
}

// checkEras stops write-back if a shard has been seen in a later era than the one being followed.
func (r *run) checkEras() error {
	for i, shard := range r.store.Shards() {
		if shard.Era() > r.State.Marks[i].Log.Era {
			return errHistoryLost(i)
		}
	}
	return nil
}

func errHistoryLost(shard int) error {
	return refusal("HISTORY_LOST", "shard %d was restored or lost history, so legacy may be ahead of it; to overwrite legacy all the same, %s", shard, resume)
}

// changedSince reads a page of a shard's changes, and returns the archives that legacy must be told of.
func (r *run) changedSince(ctx context.Context, shard *dbproxy.Shard, from, end eventlog.Mark) (aids []idgen.AID, next eventlog.Mark, err error) {
	if !r.source.HasCounts() {
		from.Sequence = end.Sequence // Legacy has no columns for totals, so they are passed over.
	}
	page, err := follow.Read(ctx, shard, from, end, chunkSize/len(r.store.Shards())+1)
	if err != nil {
		return nil, from, err
	}
	for aid, entry := range page.Archives() {
		if entry.Type == eventlog.TypeChange && entry.Origin != eventlog.OriginLegacy {
			aids = append(aids, aid)
		}
	}
	if len(page.Totals) == 0 {
		return aids, page.Next, nil
	}
	counted := make([]idgen.AID, len(page.Totals))
	for i, change := range page.Totals {
		counted[i] = change.ID
	}
	// A change of counts alone is no reason to write over a row whose difference the operator has waived.
	listed, err := r.adopter.problemsIn(ctx, scope{aids: counted})
	return append(aids, slices.DeleteFunc(counted, func(aid idgen.AID) bool { return listed[aid].Waived })...), page.Next, err
}

// SavedMark is an eventlog.Mark as the job's state stores it.
type SavedMark struct {
	Log    eventlog.Mark     `json:"log"`
	Totals eventlog.Sequence `json:"totals"`
}

func saved(m eventlog.Mark) SavedMark { return SavedMark{Log: m.LogOnly(), Totals: m.Sequence} }

func (s SavedMark) mark() eventlog.Mark {
	s.Log.Sequence = s.Totals
	return s.Log
}

// heads returns the present end of every shard's changes.
func (a *Adopter) heads(ctx context.Context) (marks []SavedMark, err error) {
	ends, err := follow.Heads(ctx, a.store)
	for _, end := range ends {
		marks = append(marks, saved(end))
	}
	return marks, err
}
