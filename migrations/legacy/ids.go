package legacy

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

const (
	planPoll       = time.Second
	maxRolloutMIDs = 10_000
)

// spaces are those of the keys of the mapped tables, in their order.
var spaces = []control.IDSpace{control.AIDs, control.CIDs}

// planIDs changes the plan and moves it to this term, which voids the ids that instances hold.
func (r *run) planIDs(ctx context.Context, change func(*control.IDPlan)) error {
	return r.adopter.control.ChangeIDPlan(ctx, func(plan *control.IDPlan) error {
		if plan.Term > r.State.Term {
			return dbproxy.ErrTermOver
		}
		plan.Term = r.State.Term
		change(plan)
		return nil
	})
}

// takeOverIDs goes on above every id that either side has issued. The old writers must have stopped.
func (r *run) takeOverIDs(ctx context.Context) error {
	free := map[control.IDSpace]idgen.Range{}
	for i, t := range r.source.Tables() {
		highest, err := r.source.highestID(ctx, t)
		if err != nil {
			return err
		}
		ids := idgen.Range{Next: highest + 1, Last: idgen.MaxSigned32}
		if highest >= idgen.MaxSigned32 {
			ids.Last = idgen.MaxUnsigned32
		}
		ids.Last = min(ids.Last, t.Key.Max())
		free[spaces[i]] = ids
	}
	var wide bool
	key := r.source.Tables()[0].Key
	err := mapping.Query(ctx, r.source, sqldb.Into(&wide),
		fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE %s > %d)", mapping.Quote(key.Table), mapping.Quote(key.Name), idgen.MaxUnsigned32))
	if err != nil {
		return err
	}
	return r.planIDs(ctx, func(plan *control.IDPlan) {
		if wide && plan.Issued == nil && len(r.source.NarrowColumns()) == 0 {
			plan.Rollout.Percent = 100 // Legacy had outgrown 32 bits before we came.
		}
		plan.Suspend()
		plan.Free = map[control.IDSpace]idgen.Range{}
		for space, ids := range free {
			plan.Free[space] = idgen.Range{Next: max(ids.Next, plan.Issued[space]+1), Last: ids.Last}
		}
	})
}

var autoIncrement = regexp.MustCompile(`\n\).* AUTO_INCREMENT=(\d+)`)

// highestID returns the highest narrow id that a table has issued, even if its row has gone.
func (s *source) highestID(ctx context.Context, t *mapping.Bound) (highest int64, err error) {
	table, key := mapping.Quote(t.Name), mapping.Quote(t.Key.Name)
	err = mapping.Query(ctx, s, sqldb.Into(&highest), fmt.Sprintf("SELECT COALESCE(MAX(%s), 0) FROM %s WHERE %[1]s BETWEEN 1 AND %[3]d", key, table, idgen.MaxUnsigned32))
	if err != nil {
		return 0, err
	}
	var definition string // The catalog's figure is cached for a day.
	err = mapping.Query(ctx, s, sqldb.Into(new(string), &definition), "SHOW CREATE TABLE "+table)
	if match := autoIncrement.FindStringSubmatch(definition); match != nil {
		if next, err := strconv.ParseUint(match[1], 10, 32); err == nil {
			highest = max(highest, int64(next)-1)
		}
	}
	return highest, err
}

func (r *run) checkRollout(ctx context.Context) error {
	plan, err := r.adopter.control.IDPlan(ctx)
	if err != nil {
		return err
	}
	return r.source.checkRollout(plan.Rollout)
}

func (s *source) checkRollout(rollout idgen.Rollout) error {
	if narrow := s.NarrowColumns(); len(narrow) > 0 && (rollout.Percent > 0 || len(rollout.MIDs) > 0) {
		return refusal("COLUMNS_TOO_NARROW", "writing wide ids back would overflow %v; make those BIGINT, or finish the adoption first", narrow)
	}
	return nil
}

// RollOut says which creators get wide ids from now on. Every instance follows within a second.
func (a *Adopter) RollOut(ctx context.Context, rollout idgen.Rollout) error {
	var bad fault.Fields
	if rollout.Percent < 0 || rollout.Percent > 100 {
		bad.Add("percent", "must be from 0 to 100")
	}
	rollout.MIDs = slices.Compact(slices.Sorted(slices.Values(rollout.MIDs)))
	if len(rollout.MIDs) > maxRolloutMIDs || len(rollout.MIDs) > 0 && rollout.MIDs[0] < 1 {
		bad.Add("mids", "must be up to %d positive numbers", maxRolloutMIDs)
	}
	if err := bad.Err(); err != nil {
		return err
	}
	_, state, err := a.load(ctx)
	if err != nil {
		return err
	}
	if !state.Phase.ended() && (rollout.Percent > 0 || len(rollout.MIDs) > 0) {
		src, err := a.openSource(ctx, state)
		if err != nil {
			return err
		}
		defer src.Close()
		if err := src.checkRollout(rollout); err != nil {
			return err
		}
	}
	err = a.control.ChangeIDPlan(ctx, func(plan *control.IDPlan) error {
		plan.Rollout = rollout
		return nil
	})
	if err != nil {
		return err
	}
	return a.commands.NarrowIDs().Refresh(ctx)
}

// FollowIDPlan keeps this instance's view of the rollout current, and its gauge of the narrow ids left, until ctx ends.
func (a *Adopter) FollowIDPlan(ctx context.Context, registry prometheus.Registerer) error {
	left := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "gaojian_narrow_ids_left", Help: "The 31-bit ids that are left to issue after those of the legacy database.",
	}, []string{"space"})
	if err := registry.Register(left); err != nil {
		return err
	}
	for ids := a.commands.NarrowIDs(); ; {
		_ = ids.Refresh(ctx) // The leases report an outage of the control database.
		for _, space := range spaces {
			if free, planned := ids.Issue().Free[space]; planned {
				left.WithLabelValues(string(space)).Set(float64(free.Left()))
			} else {
				left.DeleteLabelValues(string(space))
			}
		}
		select {
		case <-time.After(planPoll):
		case <-ctx.Done():
			return nil
		}
	}
}
