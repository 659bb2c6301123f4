// Package legacy adopts a single MySQL database while its application runs, and keeps a way back.
//
// One job does all the carrying, always in the same way: it learns which archives
// may differ (from a sweep, the binlog or our logs), reads them whole on both
// sides, and makes the other side agree with the master. So any step can be repeated.
//
// The two sides never both take writes. Each of our shards records who is the
// master, and checks that under its head lock; triggers on the legacy tables check
// a guard row. One is closed before the other opens. Both carry a term, which the
// job raises and saves before each step, so a runner that slept through one is refused.
package legacy

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/job"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// JobName is the name of the adoption's job, and its kind.
const JobName = "legacy"

// Phase is how far an adoption has come.
type Phase string

// The phases.
const (
	Backfilling Phase = "backfilling"  // legacy is the master
	Following   Phase = "following"    // likewise
	CuttingOver Phase = "cutting over" // the old writers are stopped, and their last changes drain
	Opening     Phase = "opening"      // our writes open; only a rollback undoes it
	WritingBack Phase = "writing back" // we are the master
	RollingBack Phase = "rolling back" // our writes are stopped, and our last changes drain
	Finished    Phase = "finished"
	Abandoned   Phase = "abandoned"
)

// inward reports whether changes flow from legacy to us.
func (p Phase) inward() bool { return p == Backfilling || p == Following || p == CuttingOver }

func (p Phase) ended() bool { return p == Finished || p == Abandoned }

// Action is what an operator can ask of a running adoption.
type Action string

// The actions.
const (
	CutOver  Action = "cutover"
	RollBack Action = "rollback"
	Finish   Action = "finish"
)

func actionOf(request job.Signal) Action {
	action, _, _ := strings.Cut(string(request), ":")
	return Action(action)
}

// State is what the job saves.
type State struct {
	Source  sqldb.Ref  `json:"source"`
	Mapping string     `json:"mapping"`
	Phase   Phase      `json:"phase"`
	Term    idgen.Term `json:"term"`

	Binlog Position `json:"binlog"`          // up to which legacy's changes have been carried
	Tails  []Tail   `json:"tails,omitempty"` // likewise ours, by shard
	Sweep  *Sweep   `json:"sweep,omitempty"` // nil unless one is under way
	// Rounds counts the times that the job has caught up, and AsOf is when the last of them began.
	Rounds int64     `json:"rounds"`
	AsOf   time.Time `json:"as_of"`

	Request  job.Signal    `json:"request,omitempty"` // the last taken up
	Answered bool          `json:"answered,omitempty"`
	Refusal  string        `json:"refusal,omitempty"`
	PausedAt time.Time     `json:"paused_at,omitzero"` // when the last master was told to stop
	Pause    time.Duration `json:"pause,omitempty"`    // from then until the other took writes
}

// Tail is a point in a shard's changes.
type Tail struct {
	Log    events.Mark      `json:"log"`
	Totals dbproxy.Sequence `json:"totals"`
}

// Sweep is a pass over every archive of both sides.
type Sweep struct {
	After idgen.AID `json:"after"`
	Done  int64     `json:"done"`
}

// ErrNoAdoption is the fault for a store that has adopted nothing.
var ErrNoAdoption = fault.New(fault.NotFound, "NO_ADOPTION", "no legacy database is being adopted; `gaojian legacy start` begins")

func refusal(reason fault.Reason, format string, args ...any) error {
	return fault.New(fault.Precondition, reason, format, args...)
}

// Adopter runs and steers a store's adoption.
type Adopter struct {
	store    *dbproxy.Store
	control  *control.Control
	commands *command.Service
	board    *job.Board
	log      *slog.Logger
}

// Open returns the adopter of a store, and lets this instance run its job.
func Open(ctx context.Context, store *dbproxy.Store, commands *command.Service, board *job.Board, log *slog.Logger) (*Adopter, error) {
	a := &Adopter{store: store, control: store.Control(), commands: commands, board: board, log: log}
	job.Handle(board, JobName, a.run)
	if err := a.control.DB().Migrate(ctx, control.LegacyPart, 0); err != nil {
		return nil, err
	}
	return a, commands.NarrowIDs().Refresh(ctx)
}

func (a *Adopter) load(ctx context.Context) (job.Job, State, error) {
	j, err := a.board.Get(ctx, JobName)
	if errors.Is(err, job.ErrNotFound) {
		err = ErrNoAdoption
	}
	if err != nil {
		return j, State{}, err
	}
	state, err := job.StateOf[State](j)
	return j, state, err
}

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

	state := State{Source: sqldb.Ref(from.String()), Mapping: src.mapping, Phase: Backfilling, Term: old.Term, Sweep: newSweep()}
	if resuming && !old.Phase.inward() {
		state.Phase = Opening
		if err = src.installGuard(ctx, old.Term); err == nil { // A table may have been swapped, or the mapping changed.
			state.Tails, err = a.tails(ctx)
		}
	} else {
		state.Binlog, err = src.check(ctx)
	}
	if err != nil {
		return atStart(err)
	}
	guard, err := src.guard(ctx)
	if err != nil {
		return err
	} else if guard.closed && !resuming {
		return refusal("ALREADY_ADOPTED", "%s has been cut over to a store, and its rows may be out of date; to adopt it all the same, run UPDATE %s SET closed = 0", from, guardTable)
	}
	if state.Term, err = a.lastTerm(ctx, state.Term, guard.term); err != nil {
		return err
	}
	if err := a.control.RememberPassword(from); err != nil {
		return err
	}
	_, err = job.Start(ctx, a.board, JobName, JobName, state, job.Steering{Rate: options.Rate})
	return err
}

// atStart tells the operator why a database that they have just named cannot be used.
func atStart(err error) error {
	if f := fault.From(err); f.Code == fault.Unavailable || f.Code == fault.Internal {
		return refusal("SOURCE_UNUSABLE", "the legacy database cannot be used: %v", err)
	}
	return err
}

func (a *Adopter) lastTerm(ctx context.Context, known ...idgen.Term) (last idgen.Term, err error) {
	for _, term := range known {
		last = max(last, term)
	}
	for _, shard := range a.store.Shards() {
		m, err := shard.Mastery(ctx)
		if err != nil {
			return 0, err
		}
		last = max(last, m.Term)
	}
	return last, nil
}

// Ask has the job carry out an action, and returns the request that its State will answer.
func (a *Adopter) Ask(ctx context.Context, action Action) (job.Signal, error) {
	j, state, err := a.load(ctx)
	switch {
	case err != nil:
		return "", err
	case state.Phase.ended():
		return "", refusal("ADOPTION_ENDED", "the adoption is %s", state.Phase)
	case j.Status != job.Active:
		return "", refusal("ADOPTION_STOPPED", "the adoption has stopped; `gaojian legacy status` says why, and `gaojian legacy start` resumes it")
	}
	request := job.Signal(string(action) + ":" + rand.Text())
	_, err = a.board.Steer(ctx, JobName, func(wanted *job.Steering) {
		if len(wanted.Signals) == 0 || state.Answered && wanted.Has(state.Request) {
			wanted.Signals = []job.Signal{request}
		}
		request = wanted.Signals[0]
	})
	if err == nil && actionOf(request) != action {
		err = refusal("ADOPTION_BUSY", "a %s is under way; wait for it", actionOf(request))
	}
	return request, err
}

// Abandon ends an adoption whose job has stopped, without touching the legacy
// database, which may be gone. Our writes open on whatever has been carried.
func (a *Adopter) Abandon(ctx context.Context) error {
	j, state, err := a.load(ctx)
	switch {
	case err != nil && !errors.Is(err, ErrNoAdoption): // A restored store has a master and no job.
		return err
	case j.Status == job.Active:
		return refusal("ADOPTION_RUNNING", "the adoption is running; stop it first with `gaojian jobs cancel %s`", JobName)
	case state.Phase == Finished:
		return refusal("ADOPTION_ENDED", "the adoption is %s", state.Phase)
	}
	if state.Term, err = a.lastTerm(ctx, state.Term); err != nil {
		return err
	} else if state.Term == 0 && j.Name == "" {
		return ErrNoAdoption
	}
	_, err = job.Start(ctx, a.board, JobName, JobName, State{Source: state.Source, Phase: Abandoned, Term: state.Term}, job.Steering{})
	return err
}

// Status is how an adoption stands.
type Status struct {
	State
	Job              job.Job
	Problems, Waived int64
	IDs              control.IDPlan
}

// Status reports on the adoption.
func (a *Adopter) Status(ctx context.Context) (s Status, err error) {
	if s.Job, s.State, err = a.load(ctx); err != nil {
		return s, err
	}
	if s.Problems, s.Waived, err = a.countProblems(ctx); err != nil {
		return s, err
	}
	s.IDs, err = a.control.IDPlan(ctx)
	return s, err
}
