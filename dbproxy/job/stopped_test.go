package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// age makes a job's record an hour old.
func age(t *testing.T, u sqldb.URL, j job.Job) {
	t.Helper()
	ctl, err := control.Open(t.Context(), control.Config{URL: u})
	testenv.OK(t, err)
	testenv.Close(t, ctl)
	j.Updated = j.Updated.Add(-time.Hour)
	record, err := json.Marshal(j)
	testenv.OK(t, err)
	testenv.OK(t, ctl.DB().Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("UPDATE jobs SET record = ? WHERE name = ?", record, j.Name)
		return nil
	}))
}

func TestAFailedJobIsStoppedUntilItIsDismissed(t *testing.T) {
	t.Parallel()
	board, _ := serve(t, testenv.SQLite(t), func(context.Context, *job.Run[int]) error { return errors.New("broken") })
	start(t, board, job.Steering{})
	await(t, board, ended)
	testenv.Equal(t, "the alarm", fmt.Sprint(board.Stopped(t.Context())), "count-1: broken")

	j, err := board.Cancel(t.Context(), name)
	testenv.OK(t, err)
	testenv.Equal(t, "the dismissed job", fmt.Sprint(j.Status, " ", j.Problem), "cancelled broken")
	testenv.OK(t, board.Stopped(t.Context()))
	_, err = board.Cancel(t.Context(), name)
	testenv.Is(t, err, job.ErrEnded)
}

func TestAJobThatNoInstanceRunsIsStopped(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		board, _ := serve(t, u, nil)
		j, err := job.Start(t.Context(), board, "of another instance", name, 0, job.Steering{})
		testenv.OK(t, err)
		testenv.OK(t, board.Stopped(t.Context()))

		age(t, u, j)
		if alarm := fmt.Sprint(board.Stopped(t.Context())); !strings.Contains(alarm, "count-1: no instance is running it") {
			t.Errorf("the alarm is %s", alarm)
		}
		j, err = board.Cancel(t.Context(), name)
		testenv.OK(t, err)
		testenv.Equal(t, "status", j.Status, job.Cancelled)
		testenv.OK(t, board.Stopped(t.Context()))
	})
}

func TestAJobThatHasRecoveredFromAnOutageIsNotStopped(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	down.Store(true)
	board, _ := serve(t, testenv.SQLite(t), func(ctx context.Context, run *job.Run[int]) error {
		if down.Load() {
			return sqldb.ErrUnavailable
		}
		return run.Pace(ctx, 0) // It is paused, and saves nothing.
	})
	start(t, board, job.Steering{Pause: true})
	await(t, board, func(j job.Job) bool { return j.Stoppage() != "" })
	down.Store(false)
	testenv.Eventually(t, func() error { return board.Stopped(t.Context()) })
}

func TestAJobThatSavesNothingIsNotStopped(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	board, _ := serve(t, u, func(ctx context.Context, run *job.Run[int]) error { return run.Pace(ctx, 0) })
	start(t, board, job.Steering{Pause: true})
	age(t, u, await(t, board, func(j job.Job) bool { return j.Token != 0 }))
	testenv.Eventually(t, func() error { return board.Stopped(t.Context()) })
}
