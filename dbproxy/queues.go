package dbproxy

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Queued is a row of the index by which work is found.
type Queued struct {
	AID idgen.AID
	flow.Queue
}

// Requeue is an archive's rows in that index, before and after a change.
type Requeue struct{ From, To []flow.Queue }

// putQueues replaces the rows of the archives whose queues have changed.
func (t *txn) putQueues(aids []idgen.AID, changes map[idgen.AID]Requeue) {
	aids = slices.DeleteFunc(slices.Clone(aids), func(aid idgen.AID) bool { return slices.Equal(changes[aid].From, changes[aid].To) })
	if stale := slices.DeleteFunc(slices.Clone(aids), func(aid idgen.AID) bool { return len(changes[aid].From) == 0 }); len(stale) > 0 {
		t.Queue("DELETE FROM queues WHERE shard = ? AND aid IN ?", t.head.Shard, sqldb.List(stale))
	}
	for _, aid := range aids {
		for _, q := range changes[aid].To {
			t.Insert(queuesTable, t.head.Shard, aid, q.Step, int32(q.Status), -q.Priority, q.Since, q.Tasks)
		}
	}
}

const (
	selectQueues = "SELECT aid, step, status, -urgency, since, tasks FROM queues WHERE shard = ? AND "
	nextInLine   = "status = ? AND step = ? ORDER BY urgency, since, aid LIMIT ?"
)

// Waiting returns the first archives in line for a step: by priority, then the
// oldest. It reads only those rows of an index, however long the line is.
func (s *Shard) Waiting(ctx context.Context, step string, limit int) ([]Queued, error) {
	return s.queues(ctx, nextInLine, int32(flow.Waiting), step, limit)
}

// QueueFilter selects rows of the index.
type QueueFilter struct {
	Step     string // empty for all
	From, To events.TaskStatus
	Before   events.Time // only those queued earlier; zero for all
	After    Queued      // only those that follow it
}

// Compare orders rows by time, aid, step and status.
func (q Queued) Compare(other Queued) int {
	return cmp.Or(cmp.Compare(q.Since, other.Since), cmp.Compare(q.AID, other.AID), cmp.Compare(q.Step, other.Step), cmp.Compare(q.Status, other.Status))
}

// Oldest returns the first rows by Compare, up to limit. The index has that order
// within one status, step and priority, so it reads the first few of each such line.
func (s *Shard) Oldest(ctx context.Context, f QueueFilter, limit int) (oldest []Queued, err error) {
	const (
		first    = " ORDER BY status, step, urgency LIMIT 1"
		firstFew = "status = ? AND step = ? AND urgency = ? AND since >= ? AND since < ? AND (since, aid, step, status) > (?, ?, ?, ?) ORDER BY since, aid LIMIT ?"
	)
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		oldest = nil
		for line := (flow.Queue{Status: f.From - 1}); ; {
			var next []Queued
			status, queries := int32(line.Status), []sqldb.Query(nil)
			if line.Step != "" {
				if f.Step == "" || f.Step == line.Step {
					queries = append(queries, s.selectQueues(&oldest, firstFew, status, line.Step, -line.Priority,
						f.After.Since, cmp.Or(f.Before, math.MaxInt64), f.After.Since, f.After.AID, f.After.Step, int32(f.After.Status), limit))
				}
				// One comparison of all three columns would make MySQL scan.
				queries = append(queries,
					s.selectQueues(&next, "status = ? AND step = ? AND urgency > ?"+first, status, line.Step, -line.Priority),
					s.selectQueues(&next, "status = ? AND step > ?"+first, status, line.Step))
			}
			queries = append(queries, s.selectQueues(&next, "status > ? AND status <= ?"+first, status, int32(f.To)), head)
			if err := db.Read(ctx, queries...); err != nil || len(next) == 0 {
				return err
			}
			line = next[0].Queue
		}
	})
	slices.SortFunc(oldest, Queued.Compare)
	return oldest[:min(len(oldest), limit)], err
}

// QueuesOf returns the archives' rows, each one's in order of step and status.
func (s *Shard) QueuesOf(ctx context.Context, aids []idgen.AID) (map[idgen.AID][]flow.Queue, error) {
	queues := make(map[idgen.AID][]flow.Queue, len(aids))
	for some := range slices.Chunk(aids, 64) { // An archive can have over a hundred.
		rows, err := s.queues(ctx, "aid IN ? ORDER BY aid, step, status", sqldb.List(some))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			queues[row.AID] = append(queues[row.AID], row.Queue)
		}
	}
	return queues, nil
}

func (s *Shard) queues(ctx context.Context, where string, args ...any) (found []Queued, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		found = nil
		return db.Read(ctx, s.selectQueues(&found, where, args...), head)
	})
	return found, err
}

func (s *Shard) selectQueues(into *[]Queued, where string, args ...any) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var q Queued
		err := rows.Scan((*int64)(&q.AID), &q.Step, (*int32)(&q.Status), &q.Priority, (*int64)(&q.Since), &q.Tasks)
		*into = append(*into, q)
		return err
	}, selectQueues+where, append([]any{s.number}, args...)...)
}

// Backlog is all that is in one status at one step.
type Backlog struct {
	Step            string
	Status          events.TaskStatus
	Archives, Tasks int64
	Oldest          events.Time
}

// Backlogs counts the index, in one pass over it.
func (s *Shard) Backlogs(ctx context.Context) (backlogs []Backlog, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		backlogs = nil
		return db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var b Backlog
			err := rows.Scan(&b.Step, (*int32)(&b.Status), &b.Archives, &b.Tasks, &b.Oldest)
			backlogs = append(backlogs, b)
			return err
		}, "SELECT step, status, COUNT(*), SUM(tasks), MIN(since) FROM queues WHERE shard = ? GROUP BY status, step", s.number), head)
	})
	return backlogs, err
}
