// Package legacy adopts a single MySQL database while its application runs, and keeps a way back.
//
// At any time one side is the master: first the legacy database, and after the cut-over our shards. One job
// carries the master's changes to the other side, always in the same way. It learns which archives may differ
// (from the binlog, from our logs, or from a sweep over all of them), reads those whole on both sides, and makes
// the other side agree with the master. So any step can be repeated.
//
// The two sides never both take writes. Each of our shards records who is the master, and checks that
// under its head lock. Triggers on the legacy tables check a row of their own, the guard. One side is closed before
// the other opens. Both record a term, a number that the job raises and saves before each phase. So a runner that
// was paused, and has been replaced meanwhile, is refused on both sides.
package legacy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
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

// changing reports whether the master is changing, so that neither side may be taking writes.
func (p Phase) changing() bool { return p == CuttingOver || p == Opening || p == RollingBack }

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

	// NamesChecked is false in the state that an earlier release saved, whose mapping has no ignore list.
	// Unreviewed are the columns and tables that such a mapping left out. They do not hold the job up.
	NamesChecked bool     `json:"names_checked,omitempty"`
	Unreviewed   []string `json:"unreviewed,omitempty"`
	// HeldUp says why the mapping no longer accounts for legacy's schema. Meanwhile nothing is published.
	HeldUp string `json:"held_up,omitempty"`

	Binlog Position     `json:"binlog"`          // up to which legacy's changes have been carried
	Marks  []SavedMark  `json:"tails,omitempty"` // likewise ours, by shard
	Sweep  *Sweep       `json:"sweep,omitempty"` // nil unless one is under way
	Era    eventlog.Era `json:"era,omitempty"`   // the latest era that any of our shards has been seen in
	// Rounds counts the times that the job has caught up, and AsOf is when the last of them began.
	Rounds int64     `json:"rounds"`
	AsOf   time.Time `json:"as_of"`

	Request  job.Signal    `json:"request,omitempty"` // the latest that the job has begun
	Answered bool          `json:"answered,omitempty"`
	Refusal  string        `json:"refusal,omitempty"`
	PausedAt time.Time     `json:"paused_at,omitzero"` // when the last master was told to stop
	Pause    time.Duration `json:"pause,omitempty"`    // from then until the other took writes
}

// Sweep is a pass over every archive of both sides, which carries those that differ.
type Sweep struct {
	After idgen.AID `json:"after"`
	Done  int64     `json:"done"`
	// Problem is set if changes may be missing until the pass ends.
	Problem string `json:"problem,omitempty"`
	Next    *Sweep `json:"next,omitempty"` // the one that follows, if any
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
	board.AddCheck(JobName, a.stoppage)
	return a, commands.NarrowIDs().Refresh(ctx)
}

func (a *Adopter) load(ctx context.Context) (job.Job, State, error) {
	j, err := a.board.Find(ctx, JobName)
	if err != nil || j.Status == "" {
		return j, State{}, cmp.Or(err, error(ErrNoAdoption))
	}
	state, err := job.StateOf[State](j)
	return j, state, err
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
	case err != nil && !errors.Is(err, ErrNoAdoption): // A store that was restored during an adoption has no job, but its shards still name a master.
		return err
	case j.Status == job.Active:
		return refusal("ADOPTION_RUNNING", "the adoption is running; stop it first with `gaojian jobs cancel %s`", JobName)
	case state.Phase == Finished:
		return refusal("ADOPTION_ENDED", "the adoption is %s", state.Phase)
	}
	admission, err := a.store.Admission(ctx)
	if err != nil {
		return err
	}
	state.Term = max(state.Term, admission.Term)
	if state.Term == 0 && j.Name == "" {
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
	Stoppage         string // why changes are not all being carried, if an operator is needed
}

// Status reports on the adoption.
func (a *Adopter) Status(ctx context.Context) (s Status, err error) {
	if s.Job, s.State, err = a.load(ctx); err != nil {
		return s, err
	}
	if s.Problems, s.Waived, err = a.countProblems(ctx); err != nil {
		return s, err
	}
	s.Stoppage = cmp.Or(s.Job.Stoppage(), s.stoppage(s.Job))
	s.IDs, err = a.control.IDPlan(ctx)
	return s, err
}
