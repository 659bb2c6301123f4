package job

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

// steerPoll is how often a runner learns what is wanted and reports its progress.
const steerPoll = 100 * time.Millisecond

// Run is what a handler gets: its job's state, and the means to save it, report progress and keep to the operator's pace.
type Run[State any] struct {
	// State is what was last saved, until the handler changes it.
	State State
	// Problem, if set, is what keeps a handler that goes on from doing all its work. Save stores it.
	Problem string
	*runner
}

// Handle says how to run the jobs of a kind. The handler starts from the saved
// state and must be able to repeat whatever it did after that.
//
// Its result ends the job: nil as done, ErrCancelled as cancelled, another error
// as failed. But after an Unavailable fault, or if ctx has ended, it is called again.
func Handle[State any](b *Board, kind Kind, handler func(context.Context, *Run[State]) error) {
	b.handlers[kind] = func(ctx context.Context, r *runner) error {
		state, err := StateOf[State](r.job)
		if err != nil {
			return err
		}
		return handler(ctx, &Run[State]{State: state, runner: r})
	}
}

// Save stores the state and the progress, unless another instance has taken the job over.
func (r *Run[State]) Save(ctx context.Context) error {
	state, err := json.Marshal(r.State)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.recovering = false
	r.mu.Unlock()
	return r.sync(ctx, func(j *Job) { j.State, j.Problem = state, r.Problem })
}

// CheckLease fails if another instance has taken the job over.
func (r *Run[State]) CheckLease(ctx context.Context) error { return r.sync(ctx, func(*Job) {}) }

// runner is the part of a Run that does not depend on its state. It is safe for concurrent use.
type runner struct {
	board *Board
	job   Job // as it was when the run began

	mu             sync.Mutex
	steering       Steering
	progress       Progress
	began          time.Time // of the phase, in this run
	base           int64     // Done at that time
	throttledUntil time.Time // the rate allows more work from then on

	recovering bool      // the run began with an earlier one's problem, and has not saved since
	paced      time.Time // when the handler was last in Pace
}

// run calls the handler of a job whose lease this instance holds, and records how that ended.
func (b *Board) run(ctx context.Context, name Name, token control.Token) error {
	j, err := b.update(ctx, name, func(j *Job) error {
		if j.Status != Active || b.handlers[j.Kind] == nil {
			return ErrEnded
		} else if j.Token > token {
			return errLost
		}
		j.Token = token
		return nil
	})
	if err != nil {
		return err
	}
	r := &runner{board: b, job: j, steering: j.Steering, progress: j.Progress, began: time.Now(), base: j.Progress.Done, recovering: j.Problem != ""}

	working, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { r.watch(working, stop) })
	result := b.handlers[j.Kind](working, r)
	interrupted := working.Err()
	stop()
	watcher.Wait()
	if result != nil && interrupted != nil {
		return interrupted
	}

	status, problem := Done, ""
	if result != nil {
		status, problem = Failed, result.Error()
	}
	if errors.Is(result, ErrCancelled) {
		status, problem = Cancelled, ""
	} else if result != nil && fault.From(result).Code == fault.Unavailable {
		status = Active
	}
	if status != Active || problem != j.Problem {
		b.log.Info("a job stopped", "job", name, "status", status, "problem", problem)
	}
	return r.sync(ctx, func(j *Job) { j.Status, j.Problem = status, problem })
}

// watch keeps the steering and the job's record current, and stops a run that has lost its job.
func (r *runner) watch(ctx context.Context, stop context.CancelFunc) {
	tick := time.NewTicker(steerPoll)
	defer tick.Stop()
	started, synced := time.Now(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		j, err := r.board.Get(ctx, r.job.Name)
		if err != nil {
			continue // If the outage lasts, the lease expires and that ends the run.
		}
		r.mu.Lock()
		r.steer(j.Steering)
		stale := r.progress != j.Progress
		r.mu.Unlock()
		if stale || time.Since(synced) > heartbeat {
			synced = time.Now()
			err = r.sync(ctx, func(j *Job) {
				// A handler that has kept working for a while has got over the earlier run's problem, even if it
				// has saved nothing. One that fails soon after each start does not last that long.
				if r.recovering && r.paced.Sub(started) > heartbeat/2 {
					j.Problem = ""
				}
			})
		}
		if j.Token != r.job.Token || errors.Is(err, errLost) {
			stop()
		}
	}
}

// sync stores the progress and a change, and reads the steering. It fails if another instance has taken the job over.
func (r *runner) sync(ctx context.Context, change func(*Job)) error {
	_, err := r.board.update(ctx, r.job.Name, func(j *Job) error {
		if j.Token != r.job.Token {
			return errLost
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		j.Progress = r.progress
		r.steer(j.Steering)
		change(j)
		return nil
	})
	return err
}

// steer takes in what the operator wants. A new rate or a pause restarts the measuring of the speed,
// so that the estimate of the time left follows it. The caller holds mu.
func (r *runner) steer(wanted Steering) {
	if wanted.Rate != r.steering.Rate || wanted.Pause != r.steering.Pause {
		r.began, r.base = time.Now(), r.progress.Done
	}
	r.steering = wanted
}

// Name returns the job's name.
func (r *runner) Name() Name { return r.job.Name }

// Steering returns what the operator wants, as of a moment ago.
func (r *runner) Steering() Steering {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.steering
}

// Progress returns what was last reported, by this run or an earlier one.
func (r *runner) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

// Report says how far the job has come. A total of zero is unknown.
func (r *runner) Report(phase string, done, total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if phase != r.progress.Phase || done < r.base {
		r.began, r.base = time.Now(), done
	} else if done == r.progress.Done && total == r.progress.Total {
		return
	}
	r.progress = Progress{Phase: phase, Done: done, Total: total}
	if done > r.base {
		r.progress.Speed = float64(done-r.base) / max(time.Since(r.began), time.Millisecond).Seconds()
	}
}

// Pace accounts for units of work just done. It waits for as long as the rate or
// a pause demands, and returns ErrCancelled if the operator has cancelled. A
// handler calls it only where it is safe to stand still.
func (r *runner) Pace(ctx context.Context, units int) error {
	r.mu.Lock()
	rate := r.steering.Rate
	if rate > 0 {
		// A handler that has been slow may catch up on only a moment's work, so that no burst follows.
		if earliest := time.Now().Add(-steerPoll); r.throttledUntil.Before(earliest) {
			r.throttledUntil = earliest
		}
		r.throttledUntil = r.throttledUntil.Add(time.Duration(units) * time.Second / time.Duration(rate))
	}
	r.mu.Unlock()

	for {
		r.mu.Lock()
		if r.steering.Rate != rate {
			r.throttledUntil = time.Time{} // A new rate acts at once.
		}
		r.paced = time.Now()
		wanted, wait := r.steering, time.Until(r.throttledUntil)
		r.mu.Unlock()
		switch {
		case wanted.Cancel:
			return ErrCancelled
		case wanted.Pause:
			wait = steerPoll
		case wait <= 0:
			return ctx.Err()
		}
		if err := retry.Sleep(ctx, min(wait, steerPoll)); err != nil {
			return err
		}
	}
}
