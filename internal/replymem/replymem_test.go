package replymem_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/internal/testenv"
)

const limit = 64 << 20

func request(t *testing.T, budget *replymem.Budget, creator int64) context.Context {
	loan := new(replymem.Loan)
	loan.Charge(budget, replymem.Holder{Creator: creator})
	return replymem.WithLoan(t.Context(), loan)
}

// hoard has a creator take all the pages that they can get.
func hoard(t *testing.T, budget *replymem.Budget, creator int64) (held []context.Context) {
	for ctx := request(t, budget, creator); replymem.Reserve(ctx, replymem.Page) == nil; ctx = request(t, budget, creator) {
		held = append(held, ctx)
	}
	return held
}

func TestThoseWhoHoldMuchLeaveRoomForTheOthers(t *testing.T) {
	budget := replymem.NewBudget(limit)
	held := hoard(t, budget, 1)
	testenv.Equal(t, "what one creator holds", budget.Held(), limit/2)
	testenv.OK(t, replymem.Reserve(held[0], 3*replymem.Page)) // A download comes to a larger archive.

	for creator := range int64(100) {
		held = append(held, hoard(t, budget, creator+2)...)
	}
	testenv.Equal(t, "what many hold", budget.Held(), limit/16*15)
	modest := request(t, budget, 1000)
	testenv.OK(t, replymem.Reserve(modest, 200<<10))
	testenv.OK(t, replymem.Reserve(request(t, budget, 1), replymem.Small))

	for _, ctx := range append(held, modest) {
		replymem.LoanOf(ctx).Repay()
	}
	replymem.Overdraw(modest, replymem.Page) // as by work that outlives its request
	testenv.Equal(t, "what is held afterwards", budget.Held(), 0)
	testenv.OK(t, replymem.Reserve(request(t, budget, 1), 10*limit))
}

func TestAWaitEndsWithRoomOrWithARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := replymem.NewBudget(limit)
		held := hoard(t, budget, 1)
		testenv.Equal(t, "the reason", fault.From(replymem.Await(request(t, budget, 1), replymem.Page)).Reason, "OVERLOADED")
		hasty, cancel := context.WithTimeout(request(t, budget, 1), time.Second)
		defer cancel()
		testenv.Is(t, replymem.Await(hasty, replymem.Page), context.DeadlineExceeded)

		time.AfterFunc(time.Second, replymem.LoanOf(held[0]).Repay)
		ctx, loads := request(t, budget, 1), 0
		testenv.OK(t, replymem.Retry(ctx, func() error {
			loads++
			return replymem.Reserve(ctx, replymem.Page)
		}))
		testenv.Equal(t, "loads", loads, 2)
	})
}

func TestAnOverdraftHoldsBackItsOwnCallerAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := replymem.NewBudget(limit)
		for range 20 {
			replymem.Overdraw(request(t, budget, 1), replymem.Page)
		}
		testenv.OK(t, replymem.AwaitTurn(request(t, budget, 2)))
		testenv.Equal(t, "the reason", fault.From(replymem.AwaitTurn(request(t, budget, 1))).Reason, "OVERLOADED")
	})
}

func TestLoadsThatAllNeedMoreDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := replymem.NewBudget(limit)
		var loads errgroup.Group
		for creator := range int64(15) { // Their first pages take all that they may.
			ctx := request(t, budget, creator+1)
			loads.Go(func() error {
				defer replymem.LoanOf(ctx).Repay()
				return replymem.Retry(ctx, func() error {
					if err := replymem.Reserve(ctx, replymem.Page); err != nil {
						return err
					}
					time.Sleep(time.Millisecond)
					return replymem.Reserve(ctx, replymem.Page+100) // The reply is a little larger than its items.
				})
			})
		}
		testenv.OK(t, loads.Wait())
		testenv.Equal(t, "what is held afterwards", budget.Held(), 0)
	})
}
