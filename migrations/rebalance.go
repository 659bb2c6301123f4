package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	rebalanceJob  job.Name = "rebalance"
	rebalancePoll          = 50 * time.Millisecond
)

type rebalanceState struct {
	Moves []moveState `json:"moves"`
	Done  int         `json:"done"`
	// Started means that the next move's job has been posted.
	Started bool `json:"started"`
}

// Rebalance checks and starts the fewest moves that spread the shards evenly over
// servers, and off all others. It runs them one at a time, each with its cut-over.
// A server is a URL beside which the shards' databases are named.
func (m *Mover) Rebalance(ctx context.Context, servers []sqldb.URL, options Options) (plans []Plan, j job.Job, err error) {
	if len(servers) == 0 {
		return nil, j, fault.BadField("servers", "must name at least one")
	}
	places := make([][]sqldb.URL, m.control.Shards()) // by shard and server
	on := make([]int, len(places))
	for shard := range places {
		for i, server := range servers {
			if slices.ContainsFunc(servers[:i], func(other sqldb.URL) bool { return other.String() == server.String() }) {
				return nil, j, fault.BadField("servers", "names %s twice", server)
			}
			if server, err = m.control.WithPassword(server); err != nil {
				return nil, j, err
			}
			place, err := server.ShardPlace(ctx, shard)
			if err != nil {
				return nil, j, unusable("server", err)
			}
			places[shard] = append(places[shard], place)
		}
		now, err := m.control.Placement(ctx, idgen.Shard(shard))
		if err != nil {
			return nil, j, err
		}
		on[shard] = serverOf(now.URL, places[shard])
	}

	var state rebalanceState
	for shard, server := range spread(on, len(servers)) {
		if server == on[shard] {
			continue
		}
		if j, err := m.board.Get(ctx, JobName(idgen.Shard(shard))); err == nil && j.Status == job.Active {
			return nil, j, errBusy(j)
		}
		plan, err := m.check(ctx, idgen.Shard(shard), places[shard][server], options.DryRun)
		if err != nil {
			return nil, j, err
		}
		plans, state.Moves = append(plans, plan), append(state.Moves, moveState{Shard: plan.Shard, To: m.control.RefTo(plan.To)})
	}
	if !options.DryRun && len(plans) > 0 {
		j, err = job.Start(ctx, m.board, rebalanceKind, rebalanceJob, state, job.Steering{Rate: options.Rate})
	}
	return plans, j, err
}

// serverOf returns the index of the server that a shard is on, given the place that it would have on each, or -1.
func serverOf(now sqldb.URL, places []sqldb.URL) int {
	if i := slices.IndexFunc(places, func(place sqldb.URL) bool { return place.String() == now.String() }); i >= 0 {
		return i
	}
	host := func(u sqldb.URL) string {
		parsed, _ := url.Parse(u.String()) // It has been parsed before.
		return parsed.Host + path.Dir(parsed.Path)
	}
	return slices.IndexFunc(places, func(place sqldb.URL) bool { return host(place) == host(now) })
}

// spread gives each shard a server, so that their counts differ by at most one
// and as many shards as can stay on theirs. A shard that is on none has -1.
func spread(on []int, servers int) []int {
	counts, order := make([]int, servers), make([]int, servers)
	for _, server := range on {
		if server >= 0 {
			counts[server]++
		}
	}
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(counts[b], counts[a]) })
	room := make([]int, servers)
	for shard := range on {
		room[order[shard%servers]]++
	}

	next := slices.Repeat([]int{-1}, len(on))
	for shard, server := range on {
		if server >= 0 && room[server] > 0 {
			next[shard] = server
			room[server]--
		}
	}
	for shard := range next {
		if next[shard] < 0 {
			next[shard] = slices.Index(room, slices.Max(room))
			room[next[shard]]--
		}
	}
	return next
}

func (m *Mover) runRebalance(ctx context.Context, run *job.Run[rebalanceState]) error {
	for state := &run.State; state.Done < len(state.Moves); {
		next := state.Moves[state.Done]
		if !state.Started {
			if err := run.Pace(ctx, 0); err != nil {
				return err
			}
			// An active job may be the one that this started before a crash. If it is another, the check of the shard's place fails below.
			_, err := job.Start(ctx, m.board, moveKind, JobName(next.Shard), next, job.Steering{Rate: run.Steering().Rate, Signals: []job.Signal{cutover}})
			if err != nil && !errors.Is(err, job.ErrActive) {
				return err
			}
			state.Started = true
			if err := run.Save(ctx); err != nil {
				return err
			}
		}
		ended, err := m.supervise(ctx, run, JobName(next.Shard))
		if err != nil {
			return err
		}
		switch now, err := m.control.Placement(ctx, next.Shard); {
		case err != nil:
			return err
		case m.control.RefTo(now.URL) == next.To:
		case run.Steering().Cancel:
			return job.ErrCancelled
		default:
			return fmt.Errorf("shard %d has not moved: %s", next.Shard, cmp.Or(ended.Problem, "its move was "+string(ended.Status)))
		}
		state.Done, state.Started = state.Done+1, false
		if err := run.Save(ctx); err != nil {
			return err
		}
	}
	run.Report(PhaseMoved, int64(run.State.Done), int64(run.State.Done))
	return nil
}

// supervise waits for a move to end. Meanwhile it passes the rebalance's steering on to the move, and reports the move's progress.
func (m *Mover) supervise(ctx context.Context, run *job.Run[rebalanceState], name job.Name) (job.Job, error) {
	for passed := (job.Steering{Rate: -1}); ; {
		j, err := m.board.Get(ctx, name)
		if err != nil || j.Status != job.Active {
			return j, err
		}
		if wanted := run.Steering(); wanted.Rate != passed.Rate || wanted.Pause != passed.Pause || wanted.Cancel != passed.Cancel {
			_, err := m.board.Steer(ctx, name, func(s *job.Steering) {
				s.Rate, s.Pause, s.Cancel = wanted.Rate, wanted.Pause, s.Cancel || wanted.Cancel
			})
			if err != nil && !errors.Is(err, job.ErrEnded) {
				return j, err
			}
			passed = wanted
		}
		phase := fmt.Sprintf("move %d of %d, %s: %s", run.State.Done+1, len(run.State.Moves), name, cmp.Or(j.Problem, j.Progress.Phase, "starting"))
		run.Report(phase, j.Progress.Done, j.Progress.Total)
		if err := retry.Sleep(ctx, rebalancePoll); err != nil {
			return j, err
		}
	}
}
