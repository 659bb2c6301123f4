package command

import (
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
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
func sizesOf(ctx context.Context, store *dbproxy.Store, aids []idgen.AID) []sized {
	sizes := make([]sized, len(aids))
	// Each shard fills in its own archives, with its own error.
	_ = store.OnEach(func(shard *dbproxy.Shard) error {
		here := Archives(shard).OnShard(aids)
		if len(here) == 0 {
			return nil
		}
		found, err := Archives(shard).Sizes(ctx, here)
		for i, aid := range aids {
			if store.ShardOf(archive.Kind.Stream(aid)) == shard {
				sizes[i] = sized{found[aid], err}
			}
		}
		return nil
	})
	return sizes
}

// AwaitPage returns how many of the first archives make a page, once there is room for them.
func AwaitPage(ctx context.Context, store *dbproxy.Store, aids []idgen.AID) (int, error) {
	sizes := sizesOf(ctx, store, aids)
	count, bytes := replymem.Fit(sizes, sized.size)
	for _, size := range sizes[:count] {
		if size.err != nil {
			return 0, size.err
		}
	}
	return count, replymem.Await(ctx, bytes)
}

// ExecuteByPage is ExecuteAll for archives that may be too large to have in memory together. It carries
// out a page of orders at a time, and yields each order's index with its result.
func (s *Service) ExecuteByPage(ctx context.Context, orders []Order) iter.Seq2[int, Result] {
	return func(yield func(int, Result) bool) {
		aids := make([]idgen.AID, len(orders))
		for i, order := range orders {
			aids[i] = order.AID
		}
		sizes := sizesOf(ctx, s.store, aids)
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
