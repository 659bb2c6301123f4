package counts

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// mergeLimits bound the memory of a merge, and how long it holds the head lock at a time.
type mergeLimits struct {
	sums    int // archives summed in one pass over the journal
	totals  int // archives changed in one transaction
	entries int // journal entries read or removed at once
}

var defaultMergeLimits = mergeLimits{sums: 1 << 17, totals: 250, entries: 250}

// A merge gives way to other writes, since those have callers waiting. On a busy shard it rests after each step, for longer than the step took.
const (
	restRatio = 2
	maxRest   = 250 * time.Millisecond
)

// round is the stored progress of merging. A round takes the whole journal as it
// was at the start, and goes through the archives in order of aid, so each changes
// once however long the journal is. Any instance can carry a round on.
type round struct {
	sequence eventlog.Sequence // of the last step, which the next must still find
	through  eventlog.Sequence // the last entry that the round takes; zero between rounds
	after    idgen.AID         // the archives up to this one are done
	ended    eventlog.Time     // of the round before
}

func selectRound(shard *dbproxy.Shard, r *round) sqldb.Query {
	*r = round{}
	return sqldb.Select(sqldb.Into(&r.sequence, &r.through, &r.after, &r.ended), "SELECT seq, through, after_aid, ended FROM merges WHERE shard = ?", shard.Number())
}

// errRoundMoved means that a step was already taken: by another instance, or by
// a commit whose reply was lost.
var errRoundMoved = errors.New("the merge has moved on")

// Merged is what a call of MergeShard did.
type Merged struct {
	Archives     int64 // whose totals changed
	Interactions int64 // that were added to totals
	Unknown      int64 // interactions that were dropped, since their aid names no archive
	// Next is how long it is until there may be more to do.
	Next time.Duration
}

// MergeShard folds a shard's journal into its totals and trims it, unless that was last done
// less than a window ago by the database's clock. It works in short transactions,
// and may be cut off at any point or run by several instances at once.
func MergeShard(ctx context.Context, shard *dbproxy.Shard, window time.Duration) (Merged, error) {
	return mergeWithin(ctx, shard, window, defaultMergeLimits)
}

// Flush returns once every interaction that a shard had taken before the call is in its totals.
func Flush(ctx context.Context, shard *dbproxy.Shard) error {
	began, err := shard.Head(ctx)
	if err != nil {
		return err
	}
	for {
		waiting, err := readJournal(ctx, shard, 0, began.Sequence, 1)
		if err != nil || len(waiting) == 0 {
			return err
		}
		if _, err := MergeShard(ctx, shard, 0); err != nil {
			return err
		}
	}
}

func mergeWithin(ctx context.Context, shard *dbproxy.Shard, window time.Duration, limits mergeLimits) (Merged, error) {
	m := &merge{shard: shard, limits: limits}
	var last sql.Null[eventlog.Sequence]
	head, err := shard.Read(ctx, func() []sqldb.Query {
		return []sqldb.Query{selectRound(shard, &m.round), sqldb.Select(sqldb.Into(&last), "SELECT MAX(seq) FROM journal WHERE shard = ?", shard.Number())}
	})
	if err != nil {
		return Merged{}, err
	}
	m.era = head.Era
	if m.round.through == 0 {
		// A round that ended in the future is from before the clock was set back.
		if rested := head.Now.Std().Sub(m.round.ended.Std()); rested >= 0 && rested < window {
			return Merged{Next: window - rested}, nil
		}
		m.round.through = last.V
	}
	for err == nil && m.round.through != 0 {
		err = m.pass(ctx)
	}
	if errors.Is(err, errRoundMoved) {
		return m.done, nil // the round may be unfinished, so the caller should look again at once
	}
	m.done.Next = window
	return m.done, err
}

// merge is one instance's work on a round.
type merge struct {
	shard  *dbproxy.Shard
	limits mergeLimits
	era    eventlog.Era
	round  round
	done   Merged
}

// pass sums as many archives as there is room for, without the lock, and stores them.
func (m *merge) pass(ctx context.Context) error {
	if m.round.after == idgen.MaxAID { // only trimming is left
		return m.step(ctx, nil, nil, idgen.MaxAID)
	}
	sums, err := m.sum(ctx)
	if err != nil {
		return err
	}
	aids := sums.aids()
	for n := m.limits.totals; len(aids) > n; aids = aids[n:] {
		if err := m.step(ctx, sums, aids[:n], aids[n-1]); err != nil {
			return err
		}
	}
	return m.step(ctx, sums, aids, sums.upTo)
}

func (m *merge) sum(ctx context.Context) (*tally, error) {
	sums := newTally(m.round.after, m.limits.sums)
	for after := eventlog.Sequence(0); after < m.round.through; {
		entries, err := readJournal(ctx, m.shard, after, m.round.through, m.limits.entries)
		if err != nil || len(entries) == 0 {
			return sums, err
		}
		for _, entry := range entries {
			if err := sums.add(entry.Deltas); err != nil {
				return nil, fmt.Errorf("journal entry %d: %w", entry.Sequence, err)
			}
			after = entry.Sequence
		}
	}
	return sums, nil
}

// step adds the sums of aids to their totals and records that the round has come
// as far as upTo, in one transaction. Once every archive is done, it trims too.
func (m *merge) step(ctx context.Context, sums *tally, aids []idgen.AID, upTo idgen.AID) error {
	var (
		stored, next round
		totals       map[idgen.AID]dbproxy.Sums // of the archives that exist
		done         Merged
		busy         bool // others have written since the last step
	)
	load := func() []sqldb.Query {
		totals = make(map[idgen.AID]dbproxy.Sums, len(aids))
		return []sqldb.Query{selectRound(m.shard, &stored), command.Archives(m.shard).SelectTotals(totals, aids)}
	}
	began := time.Now()
	err := m.shard.Transact(ctx, load, func(tx *dbproxy.Tx) error {
		head := tx.Head()
		if stored.sequence != m.round.sequence || head.Era != m.era {
			return errRoundMoved
		}
		if err := m.addUncounted(ctx, tx, totals, aids); err != nil {
			return err
		}
		done, next, busy = m.done, m.round, head.Sequence != stored.sequence
		for _, aid := range aids {
			counts, exists := totals[aid]
			sum := sums.sums[aid]
			if !exists {
				done.Unknown += sum.interactions
				continue
			}
			done.Interactions += sum.interactions
			if sum.counts != (archive.Counts{}) { // Interactions may cancel out.
				for i, amount := range sum.counts {
					counts[i] = addClamped(counts[i], amount)
				}
				tx.SetTotals(eventlog.StreamID(aid), counts)
				done.Archives++
			}
		}
		next.after = upTo
		if upTo == idgen.MaxAID {
			if more, err := trimJournal(ctx, tx, next.through, m.limits.entries); err != nil {
				return err
			} else if !more {
				next = round{ended: head.Now}
			}
		}
		next.sequence = tx.TakeSequence()
		tx.Upsert(dbproxy.MergesTable, head.Shard, 1, next.sequence, next.through, next.after, next.ended)
		return nil
	})
	if err != nil {
		return err
	}
	m.round, m.done = next, done
	if busy && next.through != 0 {
		_ = retry.Sleep(ctx, min(restRatio*time.Since(began), maxRest))
	}
	return nil
}

// addUncounted gives zeros to those of the archives that exist and have no totals yet.
func (m *merge) addUncounted(ctx context.Context, tx *dbproxy.Tx, totals map[idgen.AID]dbproxy.Sums, aids []idgen.AID) error {
	lacking := slices.DeleteFunc(slices.Clone(aids), func(aid idgen.AID) bool {
		_, counted := totals[aid]
		return counted
	})
	var found []idgen.AID
	err := tx.Read(ctx, command.Archives(m.shard).SelectExisting(&found, lacking))
	for _, aid := range found {
		totals[aid] = dbproxy.Sums{}
	}
	return err
}
