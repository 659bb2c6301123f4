package counts

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/retry"
)

const retryWait = time.Second

// Merge folds each shard's journal into its totals once a window, until ctx ends.
// The leases only keep instances from doing the same sums: the shard itself
// keeps the totals exact and the rounds a window apart.
func (s *Service) Merge(ctx context.Context, window time.Duration, leases *control.Leases) error {
	return s.store.OnEach(func(shard *dbproxy.Shard) error {
		// It returns only when ctx ends.
		_ = leases.Do(ctx, fmt.Sprintf("merge/%d", shard.Number()), func(ctx context.Context, _ control.Token) error {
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

	outage := retry.Outage{
		Log: s.log.With("shard", shard.Number()), Level: slog.LevelError,
		Began: "interactions are not being merged; they wait in the journal", Ended: "interactions are being merged again",
	}
	for ctx.Err() == nil {
		wait, err := s.mergeOnce(ctx, shard, window, label)
		s.Failures.Note(name, err)
		outage.Note(ctx, err)
		if err != nil {
			wait = retryWait
		}
		_ = retry.Sleep(ctx, wait)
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
