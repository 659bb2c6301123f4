package job_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

const (
	kind job.Kind = "count"
	name job.Name = "count-1"
)

type handler = func(context.Context, *job.Run[int]) error

// serve runs one instance's board. Calling release makes it give up its leases, and not notice.
func serve(t *testing.T, u sqldb.URL, handle handler) (board *job.Board, release func()) {
	t.Helper()
	ctl, err := control.Open(t.Context(), control.Config{URL: u, Shards: 1})
	testenv.OK(t, err)
	testenv.Close(t, ctl)
	leases := ctl.Leases(rand.Text(), testenv.Logger(t))
	board = job.NewBoard(ctl, leases, testenv.Logger(t))
	job.Handle(board, kind, handle)

	var running sync.WaitGroup
	leasing, release := context.WithCancel(t.Context())
	running.Go(func() { _ = leases.Run(leasing) })
	running.Go(func() { _ = board.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return board, release
}

func start(t *testing.T, board *job.Board, steering job.Steering) {
	t.Helper()
	_, err := job.Start(t.Context(), board, kind, name, 0, steering)
	testenv.OK(t, err)
}

func steer(t *testing.T, board *job.Board, change func(*job.Steering)) {
	t.Helper()
	_, err := board.Steer(t.Context(), name, change)
	testenv.OK(t, err)
}

func await(t *testing.T, board *job.Board, enough func(job.Job) bool) (j job.Job) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		if j, err = board.Get(t.Context(), name); err == nil && !enough(j) {
			return fmt.Errorf("the job is %+v", j)
		}
		return err
	})
	return j
}

func ended(j job.Job) bool { return j.Status != job.Active }

func TestOutagesAreRetriedAndOtherErrorsEndTheJob(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		seen := make(chan struct{})
		board, _ := serve(t, u, func(ctx context.Context, run *job.Run[int]) error {
			if run.State == 0 {
				run.State = 1
				return errors.Join(run.Save(ctx), sqldb.ErrUnavailable)
			}
			<-seen
			return errors.New("broken")
		})
		_, err := board.Steer(t.Context(), name, func(*job.Steering) {})
		testenv.Is(t, err, job.ErrNotFound)
		start(t, board, job.Steering{})
		testenv.Equal(t, "status in an outage", await(t, board, func(j job.Job) bool { return j.Problem != "" }).Status, job.Active)
		_, err = job.Start(t.Context(), board, kind, name, 0, job.Steering{})
		close(seen)
		testenv.Is(t, err, job.ErrActive)

		j := await(t, board, ended)
		testenv.Equal(t, "status", j.Status, job.Failed)
		testenv.Equal(t, "problem", j.Problem, "broken")
		_, err = board.Steer(t.Context(), name, func(*job.Steering) {})
		testenv.Is(t, err, job.ErrEnded)
		start(t, board, job.Steering{})
	})
}

func TestAnOvertakenRunnerSavesNothing(t *testing.T) {
	t.Parallel()
	u, saved, wake, late := testenv.SQLite(t), make(chan struct{}), make(chan struct{}), make(chan error, 1)
	first, release := serve(t, u, func(ctx context.Context, run *job.Run[int]) error {
		run.State = 7
		err := run.Save(ctx)
		close(saved)
		<-wake
		run.State = -1
		late <- run.Save(context.WithoutCancel(ctx))
		return errors.Join(err, errors.New("too late to fail"))
	})
	start(t, first, job.Steering{})
	<-saved
	release()
	second, _ := serve(t, u, func(ctx context.Context, run *job.Run[int]) error {
		run.State++
		return run.Save(ctx)
	})
	await(t, second, ended)
	close(wake)
	if <-late == nil {
		t.Error("the overtaken runner saved")
	}
	j := await(t, second, ended)
	state, err := job.StateOf[int](j)
	testenv.OK(t, err)
	testenv.Equal(t, "state", state, 8)
	testenv.Equal(t, "status", j.Status, job.Done)
}

func TestSteering(t *testing.T) {
	t.Parallel()
	var units atomic.Int64
	board, _ := serve(t, testenv.SQLite(t), func(ctx context.Context, run *job.Run[int]) error {
		for {
			run.Report("counting", units.Add(1), 0)
			if err := run.Pace(ctx, 3600); err != nil {
				return err
			}
		}
	})
	reaches := func(n int64) { await(t, board, func(j job.Job) bool { return j.Progress.Done >= n }) }
	start(t, board, job.Steering{Pause: true})
	reaches(1)
	testenv.Equal(t, "rounds while paused", units.Load(), 1)

	steer(t, board, func(s *job.Steering) { s.Pause, s.Rate = false, 1 })
	reaches(2)
	testenv.Equal(t, "rounds at one an hour", units.Load(), 2)

	steer(t, board, func(s *job.Steering) { s.Rate = 3600 * 100 })
	reaches(5)
	steer(t, board, func(s *job.Steering) { s.Pause, s.Cancel = true, true })
	testenv.Equal(t, "status", await(t, board, ended).Status, job.Cancelled)
}

func TestTimeLeft(t *testing.T) {
	t.Parallel()
	testenv.Equal(t, "time left", job.Progress{Done: 40, Total: 100, Speed: 20}.Left(), 3*time.Second)
	testenv.Equal(t, "time left of an unknown total", job.Progress{Done: 40, Speed: 20}.Left(), 0)
}
