package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// Oldest returns the first rows of all shards' queues that pass a filter.
func (q *Archives) Oldest(ctx context.Context, filter dbproxy.QueueFilter[idgen.AID], limit int) ([]dbproxy.Queued[idgen.AID], error) {
	rows, err := dbproxy.Gather(q.store, func(shard *dbproxy.Shard) ([]dbproxy.Queued[idgen.AID], error) {
		return command.Archives(shard).Oldest(ctx, filter, limit)
	})
	slices.SortFunc(rows, dbproxy.Queued[idgen.AID].Compare)
	return rows[:min(len(rows), limit)], err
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
