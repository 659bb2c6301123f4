package legacy

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/job"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// StartOptions adjust Start.
type StartOptions struct {
	Rate int64 // the most archives a second in a sweep; zero for no limit
	// Moved confirms that a database of the same name at another address is the one
	// adopted so far. Were it a staging copy, its rows would replace the real ones.
	Moved bool
}

// Start checks the database and begins to adopt it. With no mapping, it drafts one.
// An adoption that has stopped goes on under the same master, with a new sweep.
func (a *Adopter) Start(ctx context.Context, from sqldb.URL, mappingText string, options StartOptions) error {
	j, old, err := a.load(ctx)
	if err != nil && !errors.Is(err, ErrNoAdoption) {
		return err
	}
	resuming := err == nil && old.Phase != Abandoned
	switch earlier, _ := sqldb.ParseURL(string(old.Source)); {
	case j.Status == job.Active:
		return job.ErrActive
	case old.Phase == Finished:
		return refusal("ADOPTION_FINISHED", "this store has adopted %s, and can adopt no other database", old.Source)
	case err == nil && earlier.Name() != from.Name():
		return refusal("OTHER_DATABASE", "this store holds the archives of the database %s, and adopting another would delete them", earlier.Name())
	case err == nil && earlier.Address() != from.Address() && !options.Moved:
		return refusal("OTHER_SERVER", "this store holds the archives of %s, and those at %s would replace them; if the database has moved there, give --moved", earlier, from.Address())
	}
	if resuming && mappingText == "" {
		mappingText = old.Mapping
	}
	if from, err = a.control.WithPassword(from); err != nil {
		return err
	}
	src, err := openSource(ctx, from, mappingText)
	if err != nil {
		return atStart(err)
	}
	defer src.Close()

	state, err := a.firstState(ctx, src, old, resuming)
	if err != nil {
		return err
	}
	if err := a.control.RememberPassword(from); err != nil {
		return err
	}
	_, err = job.Start(ctx, a.board, JobName, JobName, state, job.Steering{Rate: options.Rate})
	return err
}

// firstState says where a job begins, after one that ended as old.
func (a *Adopter) firstState(ctx context.Context, src *source, old State, resuming bool) (State, error) {
	guard, noGuard := src.guard(ctx)
	mastery, noMastery := a.store.Mastery(ctx)
	plan, err := a.control.IDPlan(ctx)
	if err := errors.Join(noGuard, noMastery, err); err != nil {
		return State{}, err
	}
	state := State{Source: sqldb.Ref(src.url.String()), Mapping: src.mapping, Phase: Backfilling, Term: max(old.Term, guard.term, mastery.Term), Sweep: newSweep()}
	// A restore of the control database alone loses the job, and keeps the plan in the shards' term.
	intact := guard.closed && mastery == dbproxy.Mastery{Term: plan.Term, Master: dbproxy.WeAreMaster}
	switch {
	case resuming && !old.Phase.inward(), !resuming && intact:
		state.Phase = Opening
		if err = src.installGuard(ctx, state.Term); err == nil { // A table may have been swapped, or the mapping changed.
			state.Tails, err = a.tails(ctx)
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
