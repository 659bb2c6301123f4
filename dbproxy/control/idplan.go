package control

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// narrowBlock is small because a restart wastes the rest of it, and narrow ids are scarce.
const narrowBlock = 256

var idPlanTable = sqldb.NewTable("id_plan", "one", "record")

// ErrPlanChanged refuses ids from a plan of an earlier term.
var ErrPlanChanged = fault.New(fault.Unavailable, "ID_PLAN_CHANGED", "a legacy database is handing over its ids; try again, or see `gaojian legacy status`")

// IDPlan says who gets narrow ids: those that fit in 32 bits, and go on from where a legacy database's stopped.
// Everybody else gets the usual, wide ones. The zero value gives nobody a narrow id.
type IDPlan struct {
	Term    idgen.Term              `json:"term"`
	Free    map[IDSpace]idgen.Range `json:"free,omitempty"` // a space that is absent has only wide ids
	Rollout idgen.Rollout           `json:"rollout"`
	// Issued is the last id leased before the plan was suspended. Legacy may never have seen it.
	Issued map[IDSpace]int64 `json:"issued,omitempty"`
}

// Suspend stops narrow ids, while the legacy database issues them.
func (p *IDPlan) Suspend() {
	for space, free := range p.Free {
		if p.Issued == nil {
			p.Issued = map[IDSpace]int64{}
		}
		p.Issued[space] = free.Next - 1
	}
	p.Free = nil
}

// IDPlan reads the plan.
func (c *Control) IDPlan(ctx context.Context) (IDPlan, error) {
	return readIDPlan(ctx, c.db.Read)
}

func readIDPlan(ctx context.Context, read func(context.Context, ...sqldb.Query) error, first ...sqldb.Query) (plan IDPlan, err error) {
	record := []byte("{}")
	if err := read(ctx, append(first, sqldb.Select(sqldb.Into(&record), "SELECT record FROM id_plan"))...); err != nil {
		return plan, err
	}
	err = json.Unmarshal(record, &plan)
	return plan, err
}

// ChangeIDPlan stores what change makes of the plan. It may run more than once.
func (c *Control) ChangeIDPlan(ctx context.Context, change func(*IDPlan) error) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		plan, err := readIDPlan(ctx, tx.Read, c.lockStore(new(eventlog.Time)))
		if err != nil {
			return err
		}
		if err := change(&plan); err != nil {
			return err
		}
		return putIDPlan(tx, plan)
	})
}

func putIDPlan(tx *sqldb.Tx, plan IDPlan) error {
	record, err := json.Marshal(plan)
	tx.Upsert(idPlanTable, 1, record)
	return err
}

// NarrowIDs is an instance's view of the plan, with the ids that it holds under it.
type NarrowIDs struct {
	control    *Control
	refreshing sync.Mutex
	issue      atomic.Pointer[Issue]
}

// Issue is a plan as it was last read, with the sources of its ids. The shard that stores
// such an id checks the plan's term, since the legacy database may have issued the same id meanwhile.
type Issue struct {
	IDPlan
	AIDs *idgen.Pool
	CIDs idgen.Source
}

// Narrow reports whether a creator gets narrow ids of a space.
func (i *Issue) Narrow(space IDSpace, mid idgen.MID) bool {
	_, planned := i.Free[space]
	return planned && !i.Rollout.Wide(mid)
}

// NarrowIDs returns a view that knows of no plan until it is refreshed.
func (c *Control) NarrowIDs() *NarrowIDs {
	n := &NarrowIDs{control: c}
	n.issue.Store(new(Issue))
	return n
}

// Issue returns the plan as it was last read.
func (n *NarrowIDs) Issue() *Issue { return n.issue.Load() }

// Refresh reads the plan, and drops the ids of an earlier term.
func (n *NarrowIDs) Refresh(ctx context.Context) error {
	plan, err := n.control.IDPlan(ctx)
	if err != nil {
		return err
	}
	n.refreshing.Lock()
	defer n.refreshing.Unlock()
	next := *n.Issue()
	if plan.Term < next.Term {
		return nil
	} else if plan.Term > next.Term {
		next.AIDs, next.CIDs = idgen.NewPool(n.counter(AIDs, plan.Term)), n.counter(CIDs, plan.Term)
	}
	next.IDPlan = plan
	n.issue.Store(&next)
	return nil
}

func (n *NarrowIDs) counter(space IDSpace, term idgen.Term) *idgen.Counter {
	return idgen.NewCounter(func(ctx context.Context) (leased idgen.Range, err error) {
		err = n.control.ChangeIDPlan(ctx, func(plan *IDPlan) error {
			free, planned := plan.Free[space]
			switch {
			case plan.Term != term || !planned:
				return ErrPlanChanged
			case free.Left() == 0:
				return fault.New(fault.Precondition, "IDS_EXHAUSTED", "no 32-bit %ss are left; an admin must roll out wide ids with `gaojian legacy ids`", space)
			}
			leased = idgen.Range{Next: free.Next, Last: min(free.Next+narrowBlock-1, free.Last)}
			plan.Free[space] = idgen.Range{Next: leased.Last + 1, Last: free.Last}
			return nil
		})
		return leased, err
	})
}
