package query

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Queued is a row of the archives' queues.
type Queued = dbproxy.Queued[idgen.AID]

// QueueFilter chooses rows of the archives' queues.
type QueueFilter = dbproxy.QueueFilter[idgen.AID]

// skipStride is how many rows are passed over with each read of the shards.
const skipStride = 2000

// Oldest orders the rows of all shards' queues that pass a filter. It skips some, and returns up to limit.
func (q *Archives) Oldest(ctx context.Context, filter QueueFilter, skip, limit int) ([]Queued, error) {
	for {
		wanted := min(skip, skipStride) + limit
		rows, err := dbproxy.Gather(q.store, func(shard *dbproxy.Shard) ([]Queued, error) {
			return command.Archives(shard).Oldest(ctx, filter, wanted)
		})
		slices.SortFunc(rows, Queued.Compare)
		rows = rows[:min(len(rows), wanted)]
		if err != nil || skip <= skipStride || len(rows) < skipStride {
			return rows[min(skip, len(rows)):], err
		}
		filter.After, skip = rows[skipStride-1], skip-skipStride
	}
}

// CountQueued returns how many rows of all shards' queues pass a filter.
func (q *Archives) CountQueued(ctx context.Context, filter QueueFilter) (int64, error) {
	var total atomic.Int64
	err := q.store.OnEach(func(shard *dbproxy.Shard) error {
		count, err := command.Archives(shard).CountQueued(ctx, filter)
		total.Add(count)
		return err
	})
	return total.Load(), err
}

// FailureAt returns the message of an archive's first task that has failed at a step.
func (q *Archives) FailureAt(ctx context.Context, a archive.Archive, step string) (string, error) {
	for _, task := range a.Run.GetTasks() {
		if message := eventlog.Position(task.GetMessage()); task.GetStep() == step && task.GetStatus() == flow.Failed {
			if message == a.FailureReason() { // That one has been read with the archive.
				return a.Reasons.Failure, nil
			}
			texts, err := q.shardOf(a.AID).Texts(ctx, []eventlog.Position{message})
			return string(texts[message]), err
		}
	}
	return "", nil
}

// Backlogs counts what is at each step in each status, in that order.
func (q *Archives) Backlogs(ctx context.Context) (sums []dbproxy.Backlog, err error) {
	all, err := dbproxy.Gather(q.store, func(shard *dbproxy.Shard) ([]dbproxy.Backlog, error) { return command.Archives(shard).Backlogs(ctx) })
	order := func(a, b dbproxy.Backlog) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Status, b.Status))
	}
	slices.SortFunc(all, order)
	for _, b := range all {
		if len(sums) == 0 || order(sums[len(sums)-1], b) != 0 {
			sums = append(sums, b)
			continue
		}
		sum := &sums[len(sums)-1]
		sum.Streams, sum.Tasks, sum.Oldest = sum.Streams+b.Streams, sum.Tasks+b.Tasks, min(sum.Oldest, b.Oldest)
	}
	return sums, err
}
