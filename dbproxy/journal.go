package dbproxy

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var mergesTable = register("merges", bySequence, "one", "seq, through, after_aid, ended")

// mergeLimits bound the memory of a merge, and how long it holds the head lock at a time.
type mergeLimits struct {
	sums    int // archives summed in one pass over the journal
	totals  int // archives changed in one transaction
	entries int // journal entries read or removed at once
}

var defaultMergeLimits = mergeLimits{sums: 1 << 17, totals: 250, entries: 250}

// Callers wait for other writes, and nobody for a merge. So on a busy shard it rests after each step, for longer than that took.
const (
	restRatio = 2
	maxRest   = 250 * time.Millisecond
)

// round is the stored progress of merging. A round takes the whole journal as it
// was at the start, and goes through the archives in order of aid, so each changes
// once however long the journal is. Any instance can carry a round on.
type round struct {
	sequence Sequence    // of the last step, which the next must still find
	through  Sequence    // the last entry that the round takes; zero between rounds
	after    idgen.AID   // the archives up to this one are done
	ended    events.Time // of the round before
}

func (s *Shard) selectRound(r *round) sqldb.Query {
	*r = round{}
	return sqldb.Select(sqldb.Into(&r.sequence, &r.through, &r.after, &r.ended),
		"SELECT seq, through, after_aid, ended FROM merges WHERE shard = ?", s.number)
}

// errRoundMoved means that a step was already taken: by another instance, or by
// a commit whose reply was lost.
var errRoundMoved = errors.New("the merge has moved on")

// Merged is what a call of Merge did.
type Merged struct {
	Archives     int64 // whose totals changed
	Interactions int64 // that were added to totals
	Unknown      int64 // interactions that were dropped, since their aid names no archive
	// Next is how long it is until there may be more to do.
	Next time.Duration
}

// Merge folds the journal into the totals and trims it, unless that was last done
// less than a window ago by the database's clock. It works in short transactions,
// and may be cut off at any point or run by several instances at once.
func (s *Shard) Merge(ctx context.Context, window time.Duration) (Merged, error) {
	return s.mergeWithin(ctx, window, defaultMergeLimits)
}

func (s *Shard) mergeWithin(ctx context.Context, window time.Duration, limits mergeLimits) (Merged, error) {
	m := &merge{shard: s, limits: limits}
	var last sql.Null[Sequence]
	head, err := s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, s.selectRound(&m.round),
			sqldb.Select(sqldb.Into(&last), "SELECT MAX(seq) FROM journal WHERE shard = ?", s.number), head)
	})
	if err != nil {
		return Merged{}, err
	}
	if m.era = head.Era; m.round.through == 0 {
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
	shard  *Shard
	limits mergeLimits
	era    events.Era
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
	for after := Sequence(0); after < m.round.through; {
		entries, err := m.shard.journal(ctx, after, m.round.through, m.limits.entries)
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

// journal reads up to limit entries, or fewer if they are large.
func (s *Shard) journal(ctx context.Context, after, through Sequence, limit int) (entries []JournalEntry, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		size := 0
		entries = nil
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			if size >= maxPageBytes {
				return nil
			}
			var e JournalEntry
			err := rows.Scan(&e.Sequence, &e.Deltas)
			entries, size = append(entries, e), size+len(e.Deltas)
			return err
		}, "SELECT seq, deltas FROM journal WHERE shard = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?", s.number, after, through, limit), head)
	})
	return entries, err
}

// step adds the sums of aids to their totals and records that the round has come
// as far as upTo, in one transaction. Once every archive is done, it trims too.
func (m *merge) step(ctx context.Context, sums *tally, aids []idgen.AID, upTo idgen.AID) error {
	var (
		stored, next round
		totals       map[idgen.AID]events.Counts // of the archives that exist
		done         Merged
		busy         bool // others have written since the last step
	)
	load := func() []sqldb.Query {
		totals = make(map[idgen.AID]events.Counts, len(aids))
		return []sqldb.Query{
			m.shard.selectRound(&stored),
			m.shard.selectTotals(func(c TotalsChange) { totals[c.AID] = c.Counts }, "PRIMARY", "aid IN ?", sqldb.List(aids)),
		}
	}
	began := time.Now()
	err := m.shard.transact(ctx, load, func(t *txn) error {
		if stored.sequence != m.round.sequence || t.head.Era != m.era {
			return errRoundMoved
		}
		if err := t.addUncounted(ctx, totals, aids); err != nil {
			return err
		}
		done, next, busy = m.done, m.round, t.head.Sequence != stored.sequence
		for _, aid := range aids {
			if counts, exists := totals[aid]; exists {
				done.Interactions += sums.sums[aid].interactions
				if t.addTotals(aid, counts, sums.sums[aid].counts) {
					done.Archives++
				}
			} else {
				done.Unknown += sums.sums[aid].interactions
			}
		}
		if next.after = upTo; upTo == idgen.MaxAID {
			if more, err := t.trimJournal(ctx, next.through, m.limits.entries); err != nil {
				return err
			} else if !more {
				next = round{ended: t.head.Now}
			}
		}
		next.sequence = t.head.nextSequence()
		t.Upsert(mergesTable, t.head.Shard, 1, next.sequence, next.through, next.after, next.ended)
		return nil
	})
	if err != nil {
		return err
	}
	if m.round, m.done = next, done; busy && next.through != 0 {
		select {
		case <-time.After(min(restRatio*time.Since(began), maxRest)):
		case <-ctx.Done():
		}
	}
	return nil
}

// addUncounted gives zeros to those of the archives that exist and have no totals yet.
func (t *txn) addUncounted(ctx context.Context, totals map[idgen.AID]events.Counts, aids []idgen.AID) error {
	lacking := slices.DeleteFunc(slices.Clone(aids), func(aid idgen.AID) bool {
		_, counted := totals[aid]
		return counted
	})
	var found []idgen.AID
	err := t.Read(ctx, sqldb.Select(sqldb.Append(&found), "SELECT aid FROM snapshots"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND aid IN ?", t.head.Shard, sqldb.List(lacking)))
	for _, aid := range found {
		totals[aid] = events.Counts{}
	}
	return err
}

// addTotals writes nothing if the deltas cancel out.
func (t *txn) addTotals(aid idgen.AID, counts, deltas events.Counts) (changed bool) {
	if deltas == (events.Counts{}) {
		return false
	}
	for i, delta := range deltas {
		counts[i] = addClamped(counts[i], delta)
	}
	t.putTotals(aid, Totals{Counts: counts, Sequence: t.head.nextSequence(), Changed: t.head.Now})
	return true
}

// trimJournal removes the lowest entries up to through, at most limit of them.
func (t *txn) trimJournal(ctx context.Context, through Sequence, limit int) (more bool, err error) {
	upTo := through
	err = t.Read(ctx, sqldb.Select(sqldb.Into(&upTo),
		"SELECT seq FROM journal WHERE shard = ? AND seq <= ? ORDER BY seq LIMIT 1 OFFSET ?", t.head.Shard, through, limit-1))
	t.Queue("DELETE FROM journal WHERE shard = ? AND seq <= ?", t.head.Shard, upTo)
	return upTo < through, err
}

// Backlog returns how many entries the journal holds.
func (s *Shard) Backlog(ctx context.Context) (entries int64, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, sqldb.Select(sqldb.Into(&entries), "SELECT COUNT(*) FROM journal WHERE shard = ?", s.number), head)
	})
	return entries, err
}
