package command

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// gather reads every shard at once. With an error, it still returns what the others gave.
func gather[T any](store *dbproxy.Store, read func(*dbproxy.Shard) ([]T, error)) ([]T, error) {
	found, errs := make([][]T, len(store.Shards())), make([]error, len(store.Shards()))
	var reading sync.WaitGroup
	for i, shard := range store.Shards() {
		reading.Go(func() { found[i], errs[i] = read(shard) })
	}
	reading.Wait()
	return slices.Concat(found...), cmp.Or(errs...)
}

// Oldest returns the first rows of all shards' queues that pass a filter.
func (s *Service) Oldest(ctx context.Context, filter dbproxy.QueueFilter, limit int) ([]dbproxy.Queued, error) {
	rows, err := gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Queued, error) { return shard.Oldest(ctx, filter, limit) })
	slices.SortFunc(rows, dbproxy.Queued.Compare)
	return rows[:min(len(rows), limit)], err
}

// Backlogs counts what is at each step in each status, in that order.
func (s *Service) Backlogs(ctx context.Context) (sums []dbproxy.Backlog, err error) {
	all, err := gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Backlog, error) { return shard.Backlogs(ctx) })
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
		sum.Archives, sum.Tasks, sum.Oldest = sum.Archives+b.Archives, sum.Tasks+b.Tasks, min(sum.Oldest, b.Oldest)
	}
	return sums, err
}

// GetPage reads as many of the first archives as make a page, with their runs, and returns how
// many that is. An aid that repeats counts each time. It leaves out those that are absent or purged.
func (s *Service) GetPage(ctx context.Context, aids []idgen.AID) (found map[idgen.AID]Result, count int, err error) {
	if count, err = s.awaitPage(ctx, aids); err != nil {
		return nil, 0, err
	}
	records, err := gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Record, error) {
		here := s.on(shard, aids[:count])
		if len(here) == 0 {
			return nil, nil
		}
		records, _, err := shard.Records(ctx, here)
		return records, err
	})
	if err != nil {
		return nil, 0, err
	}
	found = make(map[idgen.AID]Result, len(records))
	for _, record := range records {
		var a archive.Archive
		if a, err = decode(record); err != nil {
			return nil, 0, err
		}
		if !a.Purged {
			found[a.AID] = Result{Archive: a, Counts: record.Totals.Counts}
		}
	}
	return found, count, nil
}
