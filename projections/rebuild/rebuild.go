// Package rebuild fills a new build of a read model beside the one that serves, as a job.
//
// The build keeps its own checkpoints, so the job resumes from them on any
// instance. It follows the logs from its first moment, even while the job is
// paused, so it never holds on to an archive that has been purged.
package rebuild

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
)

// countPatience bounds the count that gives the progress its total.
const countPatience = 3 * time.Second

// Rebuilder rebuilds one model.
type Rebuilder struct {
	board *job.Board
	store *dbproxy.Store
	model projections.Model
	name  job.Name
	log   *slog.Logger
}

type state struct {
	Build projections.Build `json:"build"`
	Total int64             `json:"total"`
}

// New lets a board rebuild a model. If the model is not shared by all instances,
// owner tells it from the others' models, so that only this instance runs its job.
func New(board *job.Board, store *dbproxy.Store, model projections.Model, owner string, log *slog.Logger) *Rebuilder {
	r := &Rebuilder{board: board, store: store, model: model, name: job.Name("rebuild-" + model.Name())}
	if owner != "" {
		r.name += job.Name("-" + owner)
	}
	r.log = log.With("job", r.name)
	job.Handle(board, job.Kind(r.name), r.run)
	return r
}

// Start starts a rebuild that copies at most rate archives a second, or any number
// if that is zero. If one is under way it returns that, at the new rate if one is given.
func (r *Rebuilder) Start(ctx context.Context, rate int64) (job.Job, error) {
	j, err := job.Start(ctx, r.board, job.Kind(r.name), r.name, state{}, job.Steering{Rate: rate})
	if !errors.Is(err, job.ErrActive) {
		return j, err
	}
	return r.board.Steer(ctx, r.name, func(s *job.Steering) {
		if rate > 0 {
			s.Rate = rate
		}
	})
}

// errRetry has the board run the job again.
var errRetry = fault.New(fault.Unavailable, "REBUILD_OVERTAKEN", "the read model's builds changed meanwhile; the rebuild starts over if its own was lost")

func (r *Rebuilder) run(ctx context.Context, run *job.Run[state]) error {
	err := r.rebuild(ctx, run)
	if err != nil && ctx.Err() == nil && fault.From(err).Code != fault.Unavailable && !errors.Is(err, projections.ErrOvertaken) {
		// The job ends here, and nothing else would keep its build in step.
		if failed := r.abandon(ctx, run.State.Build); failed != nil {
			err = failed
		}
	}
	if errors.Is(err, projections.ErrOvertaken) {
		return errRetry
	}
	return err
}

// abandon discards a build that readers do not have yet, unless the model has no other to give them.
func (r *Rebuilder) abandon(ctx context.Context, build projections.Build) error {
	if build == 0 {
		return nil
	}
	builds, err := r.model.Builds(ctx)
	if err != nil {
		return err
	}
	swapping := builds.Current == build && builds.Served != build && builds.Served != 0
	switch {
	case builds.Next == build:
		return r.model.Arrange(ctx, builds, projections.Builds{Served: builds.Served, Current: builds.Current})
	case swapping:
		return r.model.Arrange(ctx, builds, projections.Builds{Served: builds.Served, Current: builds.Served})
	}
	return nil
}

func (r *Rebuilder) rebuild(ctx context.Context, run *job.Run[state]) error {
	if run.Steering().Cancel {
		return job.ErrCancelled
	}
	builds, err := r.model.Builds(ctx)
	if err != nil {
		return err
	}
	if !builds.Has(run.State.Build) {
		if err := r.begin(ctx, run, builds); err != nil {
			return err
		}
	}
	return r.fill(ctx, run)
}

func (r *Rebuilder) begin(ctx context.Context, run *job.Run[state], from projections.Builds) error {
	if err := projections.Discard(ctx, r.model, from.Next); err != nil {
		return err
	}
	// Saved first, so that no build is ever without a job that knows of it.
	run.State = state{Build: projections.NewBuild(), Total: r.count(ctx)}
	if err := run.Save(ctx); err != nil {
		return err
	}
	from.Next = 0
	to := from
	to.Next = run.State.Build
	return r.model.Arrange(ctx, from, to)
}

// count returns the number of archives, or zero if that takes long.
func (r *Rebuilder) count(ctx context.Context) (total int64) {
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	for _, shard := range r.store.Shards() {
		n, err := command.Archives(shard).Count(ctx)
		if err != nil {
			return 0
		}
		total += n
	}
	return total
}
