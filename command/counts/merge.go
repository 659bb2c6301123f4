package counts

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
)

const retryWait = time.Second

// Merge folds each shard's journal into its totals once a window, until ctx ends.
// The leases only keep instances from doing the same sums: the shard itself
// keeps the totals exact and the rounds a window apart.
func (s *Service) Merge(ctx context.Context, window time.Duration, leases *control.Leases) error {
	return s.store.OnEach(func(shard *dbproxy.Shard) error {
		// It returns only when ctx ends.
		_ = leases.Hold(ctx, fmt.Sprintf("merge/%d", shard.Number()), func(ctx context.Context, _ control.Token) error {
			s.keepMerging(ctx, shard, window)
			return nil
		})
		return nil
	})
}

func (s *Service) keepMerging(ctx context.Context, shard *dbproxy.Shard, window time.Duration) {
	label := strconv.Itoa(int(shard.Number()))
	defer s.metrics.forget(label)
	name := "merging the interactions of shard " + label
	defer s.Failures.Note(name, nil)
	s.metrics.mergedAt.WithLabelValues(label).SetToCurrentTime()

	for failing := false; ; {
		wait, err := s.mergeOnce(ctx, shard, window, label)
		s.Failures.Note(name, err)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			s.log.Error("interactions are not being merged; they wait in the journal", "shard", shard.Number(), "error", err)
		case err == nil && failing:
			s.log.Info("interactions are being merged again", "shard", shard.Number())
		}
		if failing = err != nil; failing {
			wait = retryWait
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) mergeOnce(ctx context.Context, shard *dbproxy.Shard, window time.Duration, label string) (next time.Duration, err error) {
	backlog, err := Backlog(ctx, shard)
	if err != nil {
		return 0, err
	}
	s.metrics.backlog.WithLabelValues(label).Set(float64(backlog))

	merged, err := MergeShard(ctx, shard, window)
	s.metrics.merged.Add(float64(merged.Interactions))
	s.metrics.unknown.Add(float64(merged.Unknown))
	s.metrics.changed.Add(float64(merged.Archives))
	if err == nil {
		s.metrics.mergedAt.WithLabelValues(label).SetToCurrentTime()
	}
	return merged.Next, err
}
