package legacy

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// StartOptions adjust Start.
type StartOptions struct {
	Rate int64 // the most archives a second in a sweep; zero for no limit
	// Moved confirms that a database of the same name at another address is the one
	// adopted so far. Were it a staging copy, its rows would replace the real ones.
	Moved bool
}

// Start checks the database and begins to adopt it. With no mapping, it drafts one.
// An adoption that has stopped, or is held up, goes on under the same master, with a new sweep.
func (a *Adopter) Start(ctx context.Context, from sqldb.URL, mappingText string, options StartOptions) error {
	j, old, err := a.load(ctx)
	if err != nil && !errors.Is(err, ErrNoAdoption) {
		return err
	}
	resuming := err == nil && old.Phase != Abandoned
	switch earlier, _ := sqldb.ParseURL(string(old.Source)); {
	case j.Status == job.Active && old.HeldUp == "":
		return job.ErrActive
	case old.Phase == Finished:
		return refusal("ADOPTION_FINISHED", "this store has adopted %s, and can adopt no other database", old.Source)
	case err == nil && earlier.Name() != from.Name():
		return refusal("OTHER_DATABASE", "this store holds the archives of the database %s, and adopting another would delete them", earlier.Name())
	case err == nil && earlier.Address() != from.Address() && !options.Moved:
		return refusal("OTHER_SERVER", "this store holds the archives of %s, and those at %s would replace them; if the database has moved there, give --moved", earlier, from.Address())
	}
	sameMapping := resuming && mappingText == ""
	if sameMapping {
		mappingText = old.Mapping
	}
	if from, err = a.control.WithPassword(from); err != nil {
		return err
	}
	src, err := openSource(ctx, from, mappingText, mapping.Bind)
	if err != nil {
		return atStart(err)
	}
	defer src.Close()

	var unreviewed []string
	if sameMapping {
		unreviewed, err = src.unreviewed(ctx, old)
	} else {
		err = src.requireAllVisible(ctx)
	}
	if err == nil {
		err = src.requireAllRead(ctx, unreviewed)
	}
	if err != nil {
		return atStart(err)
	}
	state, err := a.firstState(ctx, src, old, resuming)
	if err != nil {
		return err
	}
	state.NamesChecked, state.Unreviewed = true, unreviewed
	if err := a.control.RememberPassword(from); err != nil {
		return err
	}
	if j.Status == job.Active { // A job that is held up still carries takedowns, so it is stopped only now that the new mapping has passed.
		last, err := a.stopJob(ctx)
		if err != nil {
			return err
		}
		state.Term = max(state.Term, last.Term)
	}
	_, err = job.Start(ctx, a.board, JobName, JobName, state, job.Steering{Rate: options.Rate})
	return err
}

// stopJob cancels a job that follows legacy, and returns the state in which it ended.
func (a *Adopter) stopJob(ctx context.Context) (State, error) {
	const patience = 30 * time.Second
	if _, err := a.board.Steer(ctx, JobName, func(wanted *job.Steering) { wanted.Cancel = true }); err != nil {
		return State{}, err
	}
	for began := time.Now(); time.Since(began) < patience; {
		j, state, err := a.load(ctx)
		switch {
		case err != nil:
			return state, err
		case j.Status == job.Active:
		case !state.Phase.inward():
			return state, refusal("ADOPTION_BUSY", "the master has changed meanwhile, and the job has stopped; run `gaojian legacy start` again")
		default:
			return state, nil
		}
		if err := retry.Sleep(ctx, idlePoll); err != nil {
			return state, err
		}
	}
	return State{}, refusal("ADOPTION_BUSY", "the job has yet to stop; run `gaojian legacy start` again")
}

// firstState says where a job begins, after one that ended as old.
func (a *Adopter) firstState(ctx context.Context, src *source, old State, resuming bool) (State, error) {
	guard, noGuard := src.guard(ctx)
	admission, noAdmission := a.store.Admission(ctx)
	plan, err := a.control.IDPlan(ctx)
	if err := errors.Join(noGuard, noAdmission, err); err != nil {
		return State{}, err
	}
	state := State{Source: sqldb.Ref(src.url.String()), Mapping: src.mapping.String(), Phase: Backfilling, Term: max(old.Term, guard.term, admission.Term), Sweep: newSweep()}
	// This is how things stand if only the control database was restored after a cut-over: the job is lost, and all else agrees.
	intact := guard.closed && admission == dbproxy.Admission{Term: plan.Term, Mode: command.WeAreMaster}
	switch {
	case resuming && !old.Phase.inward(), !resuming && intact:
		state.Phase = Opening
		if err = src.installGuard(ctx, state.Term); err == nil { // A table may have been swapped, or the mapping changed.
			state.Marks, err = a.heads(ctx)
		}
	case guard.closed && !resuming:
		err = refusal("ALREADY_ADOPTED", "%s has been cut over to a store, and its rows may be out of date; to adopt it all the same, run UPDATE %s SET closed = 0", src.url, guardTable)
	default:
		state.Binlog, err = src.check(ctx)
	}
	if err != nil {
		return state, atStart(err)
	}
	return state, nil
}

// atStart tells the operator why a database that they have just named cannot be used.
func atStart(err error) error {
	if f := fault.From(err); f.Code == fault.Unavailable || f.Code == fault.Internal {
		return refusal("SOURCE_UNUSABLE", "the legacy database cannot be used: %v", err)
	}
	return err
}
