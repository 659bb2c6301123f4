package command

import (
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/replymem"
)

// sized is the stored size of an archive, or the reason why that is not known.
type sized struct {
	bytes int
	err   error
}

func (s sized) size() int { return s.bytes }

// sizesOf returns a size for each aid. An archive that does not exist has zero.
func (s *Service) sizesOf(ctx context.Context, aids []idgen.AID) []sized {
	sizes := make([]sized, len(aids))
	// Each shard fills in its own archives, with its own error.
	_, _ = gather(s.store, func(shard *dbproxy.Shard) ([]struct{}, error) {
		here := s.on(shard, aids)
		if len(here) == 0 {
			return nil, nil
		}
		found, err := shard.Sizes(ctx, here)
		for i, aid := range aids {
			if s.store.ShardOf(aid) == shard {
				sizes[i] = sized{found[aid], err}
			}
		}
		return nil, nil
	})
	return sizes
}

// on returns those of the aids that belong to a shard.
func (s *Service) on(shard *dbproxy.Shard, aids []idgen.AID) []idgen.AID {
	return slices.DeleteFunc(slices.Clone(aids), func(aid idgen.AID) bool { return s.store.ShardOf(aid) != shard })
}

// awaitPage returns how many of the first archives make a page, once there is room for them.
func (s *Service) awaitPage(ctx context.Context, aids []idgen.AID) (int, error) {
	sizes := s.sizesOf(ctx, aids)
	count, bytes := replymem.Fit(sizes, sized.size)
	for _, size := range sizes[:count] {
		if size.err != nil {
			return 0, size.err
		}
	}
	return count, replymem.Await(ctx, bytes)
}

// decideWithin is decide for a change whose reply is the archive. If there is no room for that
// reply, it refuses before anything is decoded or stored, so the caller may wait and try again.
func (w *work) decideWithin(ctx context.Context) func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error) {
	if w.Origin != events.OriginAPI || w.submits() || w.continues() {
		return w.decide
	}
	return func(head dbproxy.Head, record dbproxy.Record) (dbproxy.Change, error) {
		if err := replymem.Reserve(ctx, record.Bytes()); err != nil {
			return dbproxy.Change{}, err
		}
		return w.decide(head, record)
	}
}

// replayWithin is replay once there is room for the archive.
func (w *work) replayWithin(ctx context.Context, shard *dbproxy.Shard, receipt []byte) Result {
	if _, err := w.service.awaitPage(ctx, []idgen.AID{w.AID}); err != nil {
		return Result{Err: err}
	}
	return replay(ctx, shard, receipt)
}

// ExecuteByPage is ExecuteAll for archives that may be too large to hold together. It carries
// out a page of orders at a time, and yields each order's index with its result.
func (s *Service) ExecuteByPage(ctx context.Context, orders []Order) iter.Seq2[int, Result] {
	return func(yield func(int, Result) bool) {
		aids := make([]idgen.AID, len(orders))
		for i, order := range orders {
			aids[i] = order.AID
		}
		sizes := s.sizesOf(ctx, aids)
		var left []int
		for i, size := range sizes {
			if size.err == nil {
				left = append(left, i)
			} else if !yield(i, Result{Err: size.err}) {
				return
			}
		}

		for len(left) > 0 {
			// An edit can add its request's bytes to each archive.
			count, bytes := replymem.Fit(left, func(i int) int { return sizes[i].bytes + proto.Size(orders[i].Body) })
			var results []Result
			if err := replymem.Await(ctx, bytes); err != nil {
				results = slices.Repeat([]Result{{Err: err}}, len(left))
			} else {
				page := make([]Order, count)
				for n, i := range left[:count] {
					page[n] = orders[i]
				}
				results = s.ExecuteAll(ctx, page)
			}
			for n, result := range results {
				if !yield(left[n], result) {
					return
				}
			}
			left = left[len(results):]
		}
	}
}
