package legacy

import (
	"context"
	"errors"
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
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

const (
	planPoll       = time.Second
	maxRolloutMIDs = 10_000
)

// spaces are the id spaces of the archive table's key and the video table's.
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

// handBackIDs has legacy count on above our ids, some of which it has never seen, such as a pending edit's cids.
func (r *run) handBackIDs(ctx context.Context) error {
	plan, err := r.adopter.control.IDPlan(ctx)
	if err != nil {
		return err
	}
	for i, t := range r.source.Tables() {
		if t.Key.Counted {
			if err := r.source.countPast(ctx, r.State.Term, t, plan.Issued[spaces[i]]); err != nil {
				return err
			}
		}
	}
	return nil
}

// countPast raises a table's AUTO_INCREMENT by an insert that it undoes. Unlike
// ALTER TABLE, that needs no further privilege and waits for no reader.
func (s *source) countPast(ctx context.Context, term idgen.Term, t *mapping.Bound, id int64) error {
	if next, err := s.nextID(ctx, t); err != nil || next > id {
		return err
	}
	err := s.pastGuard(ctx, term, func(tx mapping.Session) error {
		if err := mapping.Exec(ctx, tx, "SET foreign_key_checks = 0"); err != nil {
			return err
		}
		_, err := attempt(ctx, tx, func() error {
			return mapping.Exec(ctx, tx, "INSERT IGNORE INTO "+mapping.Quote(t.Name)+" ("+mapping.Quote(t.Key.Name)+") VALUES (?)", id)
		})
		if err == nil {
			err = mapping.Exec(ctx, tx, "ROLLBACK TO gaojian")
		}
		return errors.Join(err, mapping.Exec(ctx, tx, "SET foreign_key_checks = 1"))
	})
	if err != nil {
		return err
	}
	if next, err := s.nextID(ctx, t); err != nil || next > id {
		return err
	}
	return refusal("IDS_WOULD_REPEAT", "%s would issue ids again that were issued here; raise its AUTO_INCREMENT well above %d, and roll back again", t.Name, id)
}

// nextID returns a table's AUTO_INCREMENT.
func (s *source) nextID(ctx context.Context, t *mapping.Bound) (next int64, err error) {
	var definition string // The catalog's figure is cached for a day.
	err = mapping.Query(ctx, s, sqldb.Into(new(string), &definition), "SHOW CREATE TABLE "+mapping.Quote(t.Name))
	if match := autoIncrement.FindStringSubmatch(definition); match != nil {
		next, _ = strconv.ParseInt(match[1], 10, 64) // Past 63 bits, it gives the largest number.
	}
	return max(next, 1), err
}

var autoIncrement = regexp.MustCompile(`\n\).* AUTO_INCREMENT=(\d+)`)

// highestID returns the highest narrow id that a table has issued, even if its row has gone.
func (s *source) highestID(ctx context.Context, t *mapping.Bound) (highest int64, err error) {
	table, key := mapping.Quote(t.Name), mapping.Quote(t.Key.Name)
	err = mapping.Query(ctx, s, sqldb.Into(&highest), fmt.Sprintf("SELECT COALESCE(MAX(%s), 0) FROM %s WHERE %[1]s BETWEEN 1 AND %[3]d", key, table, idgen.MaxUnsigned32))
	if err != nil {
		return 0, err
	}
	next, err := s.nextID(ctx, t)
	if next <= idgen.MaxUnsigned32 {
		highest = max(highest, next-1)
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
		src, err := a.openSource(ctx, state, mapping.Bind)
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
	for ids := a.commands.NarrowIDs(); ctx.Err() == nil; _ = retry.Sleep(ctx, planPoll) {
		_ = ids.Refresh(ctx) // control.Leases logs an outage of the control database.
		for _, space := range spaces {
			if free, planned := ids.Issue().Free[space]; planned {
				left.WithLabelValues(string(space)).Set(float64(free.Left()))
			} else {
				left.DeleteLabelValues(string(space))
			}
		}
	}
	return nil
}
