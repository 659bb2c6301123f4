package follow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections/follow"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

func TestALoopPollsLingersAndBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changed wake.Signal
		failure := errors.New("down")
		script := []func() (bool, error){
			func() (bool, error) { return true, nil },
			func() (bool, error) { return false, nil },
			func() (bool, error) { changed.Announce(); return false, nil },
			func() (bool, error) { return true, failure },
			func() (bool, error) { changed.Announce(); return false, failure },
			func() (bool, error) { return false, failure },
			func() (bool, error) { return true, nil },
			func() (bool, error) { return false, failure },
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var pauses []time.Duration
		last := time.Now()
		pace := follow.Pace{Poll: 100 * time.Millisecond, Linger: 10 * time.Millisecond, MaxRetry: 300 * time.Millisecond}
		follow.Loop{Pace: pace, Log: slog.New(slog.DiscardHandler), Changed: changed.Next}.Run(ctx, func(context.Context) (bool, error) {
			pauses, last = append(pauses, time.Since(last)), time.Now()
			if len(pauses) > len(script) {
				stop()
				return false, nil
			}
			return script[len(pauses)-1]()
		})
		testenv.Equal(t, "the pause after each call", fmt.Sprint(pauses[1:]), "[0s 100ms 10ms 100ms 200ms 300ms 0s 100ms]")
	})
}

func TestReadGivesEveryEntryAndEveryTotalOnce(t *testing.T) {
	t.Parallel()
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	for aid := range int64(5) {
		pt.Load(t, store, &apiv1.ImportRow{Aid: aid + 1, Mid: pt.MID, Title: "title", Counts: &apiv1.Counts{View: 1}})
		pt.OtherKind(t, store, idgen.AID(aid+1))
	}
	end, err := follow.End(t.Context(), store.Shards()[0])
	testenv.OK(t, err)
	for limit := 1; limit <= 6; limit++ {
		var logged, counted []idgen.AID
		for at := (eventlog.Mark{}); at != end; {
			page, err := follow.Read(t.Context(), store.Shards()[0], at, end, limit)
			testenv.OK(t, err)
			for aid := range page.Archives() {
				logged = append(logged, aid)
			}
			for _, change := range page.Totals {
				counted = append(counted, change.ID)
			}
			at = page.Next
		}
		testenv.Equal(t, fmt.Sprint("the archives in pages of ", limit), fmt.Sprint(logged, counted), "[1 2 3 4 5] [1 2 3 4 5]")
	}
	ahead := end
	ahead.Sequence++
	_, err = follow.Read(t.Context(), store.Shards()[0], ahead, end, 1)
	testenv.Is(t, err, follow.ErrHistoryLost)
}
