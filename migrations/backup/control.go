package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// LostControl says how to find the shards of a control database that is lost.
type LostControl struct {
	// Places are those of the shards that have moved since the backup.
	Places map[idgen.Shard]sqldb.URL
	// Abandon goes on without the shards that cannot be read, which keep their places.
	Abandon bool
}

// RestoreControl makes a control database for shards that have outlived theirs,
// and returns those that it went on without. It writes to no shard, so no write
// is lost and no era begins. The shards' heads decide which copies are current.
func (m Manifest) RestoreControl(ctx context.Context, config control.Config, lost LostControl) (without []idgen.Shard, err error) {
	for shard := range lost.Places {
		if shard < 0 || int(shard) >= len(m.Copies) {
			return nil, fault.BadField("place", "must name a shard from 0 to %d", len(m.Copies)-1)
		}
	}
	err = control.Recreate(ctx, config, func(ctl *control.Control) (record control.Record, actives, spares []control.Placement, err error) {
		record = m.Record
		for shard := range idgen.Shard(len(m.Copies)) {
			copies, err := m.copiesOf(ctl, shard, lost.Places[shard])
			if err != nil {
				return record, nil, nil, err
			}
			active := copies[0]
			head, admission, err := readActive(ctx, active)
			switch _, named := lost.Places[shard]; {
			case (err != nil || head.Store != m.Store) && lost.Abandon:
				without = append(without, shard)
			case err != nil || head.Store != m.Store:
				return record, nil, nil, fault.New(fault.Precondition, "SHARD_UNREACHABLE",
					"shard %d is not to be found at %s; if it has moved, give --place %[1]d=URL, and if it is lost too, --abandon", shard, active.URL).Because(err)
			// A fenced copy is the active one only if its cut-over never switched, which the operator says by naming it.
			case head.Fence != dbproxy.Unfenced && (head.Fence != dbproxy.Fenced || !named):
				return record, nil, nil, fault.New(fault.Precondition, "SHARD_MOVED", "the copy of shard %d at %s is closed; say where the shard is now with --place %[1]d=URL", shard, active.URL)
			default:
				active.Generation, record.IDPlan.Term = head.Generation, max(record.IDPlan.Term, admission.Term)
			}
			if err := ctl.RememberPassword(active.URL); err != nil {
				return record, nil, nil, err
			}
			actives, spares = append(actives, active), append(spares, copies[1:]...)
		}
		return record, actives, spares, nil
	})
	return without, err
}

// copiesOf returns a shard's active copy, which is at now unless that is zero, and then its spares.
func (m Manifest) copiesOf(ctl *control.Control, shard idgen.Shard, now sqldb.URL) (copies []control.Placement, err error) {
	for _, recorded := range m.Copies[shard] {
		place, err := ctl.Resolve(recorded.Place)
		if err != nil {
			return nil, fmt.Errorf("shard %d: %w", shard, err)
		}
		copies = append(copies, control.Placement{Shard: shard, URL: place, Generation: recorded.Generation})
	}
	if now.IsZero() {
		return copies, nil
	}
	active := copies[0]
	active.URL, err = ctl.WithPassword(now)
	return slices.Insert(slices.DeleteFunc(copies, func(p control.Placement) bool { return p.URL.String() == now.String() }), 0, active), err
}

func readActive(ctx context.Context, active control.Placement) (dbproxy.Head, dbproxy.Admission, error) {
	c, err := dbproxy.OpenCopy(ctx, active.URL, active.Shard)
	if err != nil {
		return dbproxy.Head{}, dbproxy.Admission{}, err
	}
	defer c.Close()
	head, noHead := c.Head(ctx)
	admission, err := c.Admission(ctx)
	return head, admission, errors.Join(noHead, err)
}
