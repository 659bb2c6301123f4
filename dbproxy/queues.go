package dbproxy

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Queued is a row of the index by which work is found.
type Queued[ID ~int64] struct {
	ID ID
	eventlog.Queue
}

// Compare orders rows by time, id, step and status.
func (q Queued[ID]) Compare(other Queued[ID]) int {
	return cmp.Or(cmp.Compare(q.Since, other.Since), cmp.Compare(q.ID, other.ID), cmp.Compare(q.Step, other.Step), cmp.Compare(q.Status, other.Status))
}

// Requeue is a stream's rows in that index, before and after a change.
type Requeue struct{ From, To []eventlog.Queue }

// leaves reports whether the stream loses a row, which then takes a statement of its own to delete.
func (r Requeue) leaves() bool {
	return slices.ContainsFunc(r.From, func(old eventlog.Queue) bool {
		return !slices.ContainsFunc(r.To, func(q eventlog.Queue) bool { return q.Step == old.Step && q.Status == old.Status })
	})
}

const (
	deleteQueues = "DELETE FROM queues WHERE shard = ? AND aid IN ? AND kind = ?"
	selectQueues = "SELECT aid, step, status, -urgency, since, tasks FROM queues WHERE shard = ? AND kind = ? AND "
	nextInQueue  = "status = ? AND step = ? ORDER BY urgency, since, aid LIMIT ?"
)

// putQueues replaces the rows of the streams whose queues have changed.
func (tx *Tx) putQueues(streams []eventlog.Stream, changes map[eventlog.Stream]Requeue) {
	streams = slices.DeleteFunc(slices.Clone(streams), func(s eventlog.Stream) bool { return slices.Equal(changes[s].From, changes[s].To) })
	stale := map[eventlog.KindNumber][]eventlog.StreamID{}
	put := tx.Insert
	for _, stream := range streams {
		if change := changes[stream]; change.leaves() {
			stale[stream.Kind] = append(stale[stream.Kind], stream.ID)
		} else if len(change.From) > 0 {
			put = tx.Upsert
		}
	}
	for kind, ids := range stale {
		tx.Queue(deleteQueues, tx.head.Shard, sqldb.List(ids), kind)
	}
	for _, stream := range streams {
		for _, q := range changes[stream].To {
			put(queuesTable, tx.head.Shard, stream.ID, q.Step, q.Status, -q.Priority, q.Since, q.Tasks, stream.Kind)
		}
	}
}

// Next returns the first streams that are in a status at a step: by priority, then the
// oldest. It reads only those rows of an index, however long the queue is.
func (s Streams[ID]) Next(ctx context.Context, step string, status eventlog.QueueStatus, limit int) ([]Queued[ID], error) {
	return s.queued(ctx, nextInQueue, status, step, limit)
}

// QueueFilter selects rows of the index.
type QueueFilter[ID ~int64] struct {
	Step     string // empty for all
	From, To eventlog.QueueStatus
	Before   eventlog.Time // only those queued earlier; zero for all
	After    Queued[ID]    // only those that follow it
}

// Oldest returns the first rows by Compare, up to limit. The index has that order only within
// a group of one status, step and priority. So it reads the first few of each group, and with them finds the next group.
func (s Streams[ID]) Oldest(ctx context.Context, f QueueFilter[ID], limit int) (oldest []Queued[ID], err error) {
	const (
		first    = " ORDER BY status, step, urgency LIMIT 1"
		firstFew = "status = ? AND step = ? AND urgency = ? AND since >= ? AND since < ? AND (since, aid, step, status) > (?, ?, ?, ?) ORDER BY since, aid LIMIT ?"
	)
	_, err = s.shard.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		oldest = nil
		group := eventlog.Queue{Status: f.From - 1}
		for {
			var (
				next    []Queued[ID]
				queries []sqldb.Query
			)
			if group.Step != "" {
				if f.Step == "" || f.Step == group.Step {
					queries = append(queries, s.selectQueued(&oldest, firstFew, group.Status, group.Step, -group.Priority,
						f.After.Since, cmp.Or(f.Before, math.MaxInt64), f.After.Since, f.After.ID, f.After.Step, f.After.Status, limit))
				}
				// One comparison of all three columns would make MySQL scan.
				queries = append(queries,
					s.selectQueued(&next, "status = ? AND step = ? AND urgency > ?"+first, group.Status, group.Step, -group.Priority),
					s.selectQueued(&next, "status = ? AND step > ?"+first, group.Status, group.Step))
			}
			queries = append(queries, s.selectQueued(&next, "status > ? AND status <= ?"+first, group.Status, f.To), head)
			if err := db.Read(ctx, queries...); err != nil || len(next) == 0 {
				return err
			}
			group = next[0].Queue
		}
	})
	slices.SortFunc(oldest, Queued[ID].Compare)
	return oldest[:min(len(oldest), limit)], err
}

// CountQueued returns how many rows pass a filter, in one pass over their part of the index.
func (s Streams[ID]) CountQueued(ctx context.Context, f QueueFilter[ID]) (count int64, err error) {
	where := "shard = ? AND kind = ? AND status BETWEEN ? AND ? AND since < ? AND (since, aid, step, status) > (?, ?, ?, ?)"
	args := []any{s.shard.number, s.kind.Number, f.From, f.To, cmp.Or(f.Before, math.MaxInt64), f.After.Since, f.After.ID, f.After.Step, f.After.Status}
	if f.Step != "" {
		where, args = where+" AND step = ?", append(args, f.Step)
	}
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		return []sqldb.Query{sqldb.Select(sqldb.Into(&count), "SELECT COUNT(*) FROM queues WHERE "+where, args...)}
	})
	return count, err
}

// QueuesOf returns the streams' rows, each one's in order of step and status.
func (s Streams[ID]) QueuesOf(ctx context.Context, ids []ID) (map[ID][]eventlog.Queue, error) {
	queues := make(map[ID][]eventlog.Queue, len(ids))
	for some := range slices.Chunk(ids, 64) { // A stream can have over a hundred rows.
		rows, err := s.queued(ctx, "aid IN ? ORDER BY aid, step, status", sqldb.List(some))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			queues[row.ID] = append(queues[row.ID], row.Queue)
		}
	}
	return queues, nil
}

func (s Streams[ID]) queued(ctx context.Context, where string, args ...any) (found []Queued[ID], err error) {
	_, err = s.shard.Read(ctx, func() []sqldb.Query {
		found = nil
		return []sqldb.Query{s.selectQueued(&found, where, args...)}
	})
	return found, err
}

func (s Streams[ID]) selectQueued(into *[]Queued[ID], where string, args ...any) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var q Queued[ID]
		err := rows.Scan(&q.ID, &q.Step, (*int32)(&q.Status), &q.Priority, (*int64)(&q.Since), &q.Tasks)
		*into = append(*into, q)
		return err
	}, selectQueues+where, append([]any{s.shard.number, s.kind.Number}, args...)...)
}

// Backlog is all that is in one status at one step.
type Backlog struct {
	Step           string
	Status         eventlog.QueueStatus
	Streams, Tasks int64
	Oldest         eventlog.Time
}

// Backlogs counts the index, in one pass over it.
func (s Streams[ID]) Backlogs(ctx context.Context) ([]Backlog, error) {
	backlogs, _, err := ReadRows(ctx, s.shard, func(rows *sql.Rows, b *Backlog) error {
		return rows.Scan(&b.Step, &b.Status, &b.Streams, &b.Tasks, &b.Oldest)
	},
		"SELECT step, status, COUNT(*), SUM(tasks), MIN(since) FROM queues WHERE shard = ? AND kind = ? GROUP BY status, step", s.shard.number, s.kind.Number)
	return backlogs, err
}

// BacklogsUpTo is Backlogs for one status, at a cost that does not grow with the queues. It gives a Backlog
// for each step and priority, and counts only the oldest streams of each, up to limit. It also returns the database's time.
func (s Streams[ID]) BacklogsUpTo(ctx context.Context, status eventlog.QueueStatus, limit int) (backlogs []Backlog, now eventlog.Time, err error) {
	const count = "SELECT COUNT(*), COALESCE(SUM(tasks), 0) FROM (SELECT tasks FROM queues" +
		" WHERE shard = ? AND kind = ? AND status = ? AND step = ? AND urgency = ? ORDER BY since, aid LIMIT ?) AS limited"
	const first = " ORDER BY status, step, urgency, since, aid LIMIT 1"
	head, err := s.shard.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		backlogs = nil
		var next []Queued[ID] // its first row is the oldest of the next step or priority
		if err := db.Read(ctx, s.selectQueued(&next, "status = ?"+first, status), head); err != nil {
			return err
		}
		for len(next) > 0 {
			oldest := next[0]
			next = nil
			b := Backlog{Step: oldest.Step, Status: status, Oldest: oldest.Since}
			err := db.Read(ctx,
				sqldb.Select(sqldb.Into(&b.Streams, &b.Tasks), count, s.shard.number, s.kind.Number, status, b.Step, -oldest.Priority, limit),
				s.selectQueued(&next, "status = ? AND step = ? AND urgency > ?"+first, status, b.Step, -oldest.Priority),
				s.selectQueued(&next, "status = ? AND step > ?"+first, status, b.Step), head)
			if err != nil {
				return err
			}
			backlogs = append(backlogs, b)
		}
		return nil
	})
	return backlogs, head.Now, err
}
