package migrations

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	sparePoll = 2 * time.Second
	// One statement looks for purges among this many positions of the log.
	purgeSpan = 20_000
	// A spare that is far behind gets this long in a round, so that it does not hold up the others.
	spareTurn = 5 * time.Second
	// A move may store a text that it read before the purge. So while it runs, its target's purges are repeated this often.
	repurgeEvery = 30 * time.Second
	// One failure may be a deadlock with a move, or a copy that is being made or dropped.
	failuresToAlarm = 2
)

// SparePurger applies each shard's purges to its spare copies.
//
// A spare has had the purges up to its own head, and the later ones are in the shard's
// log. So nothing is recorded, a restart goes over them again, and several instances may run it.
type SparePurger struct {
	store *dbproxy.Store
	board *job.Board
	log   *slog.Logger

	progress dbproxy.PerShard[[]*spareProgress]
	problem  atomic.Pointer[error]
}

// spareProgress is how far a spare has been purged.
type spareProgress struct {
	control.Placement
	began   time.Time // when its head was read; zero until then
	era     eventlog.Era
	through eventlog.Position
	filling bool // a move has been filling it since it began

	failures int // in a row
	problem  error
}

// NewSparePurger returns a purger that works while Run runs.
func NewSparePurger(store *dbproxy.Store, board *job.Board, log *slog.Logger) *SparePurger {
	return &SparePurger{store: store, board: board, log: log}
}

// Check returns which spares the purges do not reach, and what to do about it.
func (p *SparePurger) Check(context.Context) error {
	if problem := p.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// Run works until ctx ends. While there are no spares, it reads one empty table each round.
func (p *SparePurger) Run(ctx context.Context) error {
	for {
		p.round(ctx)
		if err := retry.Sleep(ctx, sparePoll); err != nil {
			return err
		}
	}
}

// round takes every spare forward. It ignores outages of the control database and of the shards, which have alarms of their own.
func (p *SparePurger) round(ctx context.Context) {
	withSpares, err := p.store.Control().ShardsWithSpares(ctx)
	if err != nil {
		return
	}
	problems, _ := dbproxy.Gather(p.store, func(shard *dbproxy.Shard) (problems []error, _ error) {
		var spares []*spareProgress
		if slices.Contains(withSpares, shard.Number()) {
			spares = p.purgeSparesOf(ctx, shard.Number())
		}
		*p.progress.Of(shard.Number()) = spares
		for _, spare := range spares {
			problems = append(problems, spare.problem)
		}
		return problems, nil
	})
	p.problem.Store(new(errors.Join(problems...)))
}

// purgeSparesOf returns the progress of the spares that a shard has now.
func (p *SparePurger) purgeSparesOf(ctx context.Context, shard idgen.Shard) (progress []*spareProgress) {
	// The head is read before the job: a move that starts later reads no text that was purged by then.
	active, noHead := p.store.Shards()[shard].Head(ctx)
	j, noJob := p.board.Find(ctx, JobName(shard))
	spares, err := p.store.Control().Spares(ctx, shard)
	if errors.Join(noHead, noJob, err) != nil {
		return *p.progress.Of(shard)
	}
	for _, placement := range spares {
		spare := p.progressOf(placement)
		progress = append(progress, spare)

		filling := j.Status == job.Active && j.Kind == moveKind && p.targets(j, placement)
		if spare.era != active.Era || spare.filling && (!filling || time.Since(spare.began) > repurgeEvery) {
			spare.began, spare.filling = time.Time{}, false
		}
		spare.filling = spare.filling || filling
		if err := p.purge(ctx, spare, active); ctx.Err() == nil {
			p.note(spare, err)
		}
	}
	return progress
}

func (p *SparePurger) targets(move job.Job, spare control.Placement) bool {
	state, err := job.StateOf[moveState](move)
	return err == nil && state.To == p.store.Control().RefTo(spare.URL)
}

func (p *SparePurger) progressOf(spare control.Placement) *spareProgress {
	for _, known := range *p.progress.Of(spare.Shard) {
		if known.URL.String() == spare.URL.String() && known.Generation == spare.Generation {
			known.Placement = spare // Its password may be new.
			return known
		}
	}
	return &spareProgress{Placement: spare}
}

func (p *SparePurger) note(spare *spareProgress, err error) {
	if err == nil {
		spare.failures, spare.problem = 0, nil
		return
	}
	spare.failures++
	if spare.failures < failuresToAlarm {
		return
	}
	spare.problem = fmt.Errorf("purges do not reach the spare copy of shard %[1]d at %[2]s: %[3]w. "+
		"Let this instance write to it, giving its password with --shard-server; "+
		"or destroy it yourself, and run `gaojian shard drop %[1]d --place '%[2]s' --forget`", spare.Shard, spare.URL, err)
	if spare.failures == failuresToAlarm {
		p.log.Error("purges do not reach a spare copy", "error", spare.problem)
	}
}

// purge takes a spare toward the shard's head. It connects only at first, and when there is something to erase.
func (p *SparePurger) purge(ctx context.Context, spare *spareProgress, active dbproxy.Head) error {
	if spare.began.IsZero() {
		if found, err := p.begin(ctx, spare, active); err != nil || !found {
			return err
		}
	}
	shard := p.store.Shards()[spare.Shard]
	for turn := time.Now(); spare.through < active.Position && time.Since(turn) < spareTurn; {
		through := min(spare.through+purgeSpan, active.Position)
		purged, err := shard.Purges(ctx, spare.through, through)
		if err == nil && len(purged) > 0 {
			err = erase(ctx, shard, spare.URL, purged)
		}
		if err != nil {
			return err
		}
		spare.through = through
	}
	return nil
}

// begin reads from a spare's head which purges it has had. It finds nothing where a move has yet to make its copy.
func (p *SparePurger) begin(ctx context.Context, spare *spareProgress, active dbproxy.Head) (found bool, err error) {
	head, err := headOf(ctx, spare.Placement)
	switch {
	case err != nil && !errors.Is(err, sqldb.ErrMissing) && !sqldb.IsNoTable(err):
		return false, err
	case head.Store == "" && spare.Generation == 0:
		return false, nil
	case head.Store != active.Store:
		return false, errors.New("it is no longer there")
	}
	// An SQLite file may still hold the bytes that those purges deleted.
	if err := erase(ctx, p.store.Shards()[spare.Shard], spare.URL, nil); err != nil {
		return false, err
	}
	spare.began, spare.era, spare.through = time.Now(), active.Era, min(head.Position, active.Position)
	if head.Era != active.Era {
		spare.through = 0 // Nothing tells where the two histories diverge, so every purge is applied.
	}
	return true, nil
}

func headOf(ctx context.Context, spare control.Placement) (dbproxy.Head, error) {
	c, err := dbproxy.OpenCopy(ctx, spare.URL, spare.Shard)
	if err != nil {
		return dbproxy.Head{}, err
	}
	defer c.Close()
	return c.Head(ctx)
}

// erase deletes streams' texts from a spare, and then all that is deleted from its files.
func erase(ctx context.Context, shard *dbproxy.Shard, place sqldb.URL, purged []eventlog.Stream) error {
	spare, err := dbproxy.OpenCopy(ctx, place, shard.Number())
	if err != nil {
		return err
	}
	defer spare.Close()
	for _, stream := range purged {
		if err := shard.EraseFrom(ctx, spare, stream); err != nil {
			return err
		}
	}
	return spare.Scrub(ctx)
}
