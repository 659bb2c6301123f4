package control_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestShardsAreSpreadAndHandedOver(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	var working [3]atomic.Int32
	join := func(i int) (leave func()) {
		_, leases := keeper(t, u, fmt.Sprint("instance", i))
		ctx, cancel := context.WithCancel(t.Context())
		var holding sync.WaitGroup
		for shard := range control.DefaultShards {
			holding.Go(func() {
				_ = leases.Do(ctx, fmt.Sprint("work/", shard), func(ctx context.Context, _ control.Token) error {
					working[i].Add(1)
					defer working[i].Add(-1)
					<-ctx.Done()
					return nil
				})
			})
		}
		t.Cleanup(holding.Wait)
		return cancel
	}
	settles := func(want ...int32) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if got := slices.Sorted(slices.Values([]int32{working[0].Load(), working[1].Load(), working[2].Load()})); !slices.Equal(got, want) {
				return fmt.Errorf("the shares are %v; want %v", got, want)
			}
			return nil
		})
	}
	leave := join(0)
	settles(0, 0, 8)
	join(1)
	join(2)
	settles(2, 3, 3)
	leave()
	settles(0, 4, 4)
}
