package legacy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/job"
)

// maxLag is how far behind an adoption may be, as when it is paused, before it counts as stopped.
const maxLag = time.Minute

const resumeOrAbandon = "`gaojian legacy start` resumes the adoption, and `gaojian legacy abandon` ends it"

// errJobLost is the fault of a restored store. A backup holds the master, but not the job.
var errJobLost = refusal("ADOPTION_STOPPED", "the store was restored during an adoption, and no change is being carried, not even takedowns; %s", resumeOrAbandon)

// stoppage is the job's check. Cancelling or dismissing the job does not end the adoption, so it does not silence this.
func (a *Adopter) stoppage(ctx context.Context) (string, error) {
	j, state, err := a.loadUnlessLost(ctx)
	switch {
	case errors.Is(err, ErrNoAdoption):
		return "", nil
	case errors.Is(err, errJobLost):
		return err.Error(), nil
	case err != nil:
		return "", err
	}
	return state.stoppage(j), nil
}

func (s State) stoppage(j job.Job) string {
	switch lag := time.Since(s.AsOf); {
	case s.Phase.ended():
	case j.Status != job.Active:
		return "no change is being carried, not even takedowns; " + resumeOrAbandon
	case !s.AsOf.IsZero() && lag > maxLag:
		return fmt.Sprintf("the changes of the last %s, takedowns included, have not been carried; if the job is paused, `gaojian jobs resume %s`", lag.Round(time.Second), JobName)
	}
	return ""
}

// loadUnlessLost is load, but fails with errJobLost if there is an adoption and no job.
func (a *Adopter) loadUnlessLost(ctx context.Context) (job.Job, State, error) {
	j, state, err := a.load(ctx)
	if !errors.Is(err, ErrNoAdoption) {
		return j, state, err
	}
	// The plan is asked first, so that a store with no adoption need not reach its shards.
	plan, err := a.control.IDPlan(ctx)
	if err != nil {
		return j, state, err
	}
	if plan.Term > 0 {
		// A shard that cannot be read has the same master as the others.
		if admission, _ := a.store.Admission(ctx); admission.Mode != command.Unshared {
			return j, state, errJobLost
		}
	}
	return j, state, ErrNoAdoption
}
