package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// heartbeat is how often a runner with nothing to save updates its job's record.
	heartbeat = 2 * time.Second
	// unattendedAfter leaves time for a dead runner's lease to expire, and for another instance to take it.
	unattendedAfter = 10 * time.Second
)

// Stoppage says why the job is not doing its work. It is empty for a job that is
// running, done, or paused or cancelled by the operator.
func (j Job) Stoppage() string {
	switch {
	case j.unattended:
		return "no instance is running it; start one with the role scheduler or, for a read model in a data directory, the one that has that directory"
	case j.Status == Failed, j.Status == Active:
		return j.Problem
	default:
		return ""
	}
}

// Check says why some work has stopped although its job's record does not show it, or else returns "".
type Check func(context.Context) (cause string, err error)

// AddCheck has Stoppages ask check about the job of that name, even while there is no such job.
// Like handlers, checks must be added before the board is used.
func (b *Board) AddCheck(name Name, check Check) { b.checks[name] = check }

// Stoppages returns the cause of every job that has stopped.
func (b *Board) Stoppages(ctx context.Context) (map[Name]string, error) {
	jobs, err := b.List(ctx)
	if err != nil {
		return nil, err
	}
	causes := map[Name]string{}
	for _, j := range jobs {
		if cause := j.Stoppage(); cause != "" {
			causes[j.Name] = cause
		}
	}
	for name, check := range b.checks {
		if causes[name] != "" {
			continue
		}
		cause, err := check(ctx)
		if err != nil {
			return nil, err
		}
		if cause != "" {
			causes[name] = cause
		}
	}
	return causes, nil
}

// Stopped is Stoppages as one error, for an alarm.
func (b *Board) Stopped(ctx context.Context) error {
	causes, err := b.Stoppages(ctx)
	for _, name := range slices.Sorted(maps.Keys(causes)) {
		err = errors.Join(err, fmt.Errorf("%s: %s", name, causes[name]))
	}
	return err
}

// Cancel asks an active job to undo what it has begun, and dismisses one that has failed.
func (b *Board) Cancel(ctx context.Context, name Name) (Job, error) {
	return b.update(ctx, name, func(j *Job) error {
		switch {
		case j.Status == "":
			return ErrNotFound
		case j.Status == Failed:
			j.Status = Cancelled
		case j.Status != Active:
			return ErrEnded
		case j.unattended && b.handlers[j.Kind] == nil:
			// The only instance that could run it may be gone for good. Should that one wake, it has lost the job.
			j.Status, j.Token = Cancelled, 0
		default:
			j.Steering.Cancel = true
		}
		return nil
	})
}
