package migrations

import (
	"cmp"
	"context"
	"net"
	"net/url"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// FailOver points the shards on one MySQL server, named as host:port, at the
// databases of the same names on its promoted replica. It copies nothing. If it
// is cut short, calling it again finishes the work.
func (m *Mover) FailOver(ctx context.Context, from, to string) (plans []Plan, err error) {
	old := url.URL{Host: from}
	from = net.JoinHostPort(old.Hostname(), cmp.Or(old.Port(), "3306"))
	for shard := range idgen.Shard(m.control.Shards()) {
		active, err := m.control.Placement(ctx, shard)
		if err != nil {
			return nil, err
		}
		if active.URL.Address() != from {
			continue
		}
		replica, err := m.replicaOf(active.URL, to)
		if err != nil {
			return nil, err
		}
		if len(plans) == 0 && takesWrites(ctx, active) {
			return nil, fault.New(fault.Precondition, "PRIMARY_ALIVE",
				"%s still takes writes; stop it or set super_read_only first, or use `gaojian shard move`", from)
		}
		if err := m.promote(ctx, active, replica); err != nil {
			return nil, err
		}
		m.log.Warn("the shard now follows a promoted replica", "shard", shard, "from", active.URL.String(), "to", replica.String())
		plans = append(plans, Plan{Shard: shard, From: active.URL, To: replica})
	}
	if len(plans) == 0 {
		return nil, fault.BadField("from", "is not the host:port of any shard; `gaojian shard list` shows them")
	}
	return plans, nil
}

// replicaOf returns the database on a server that has the same name as the active copy.
func (m *Mover) replicaOf(active sqldb.URL, server string) (sqldb.URL, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != string(sqldb.MySQL) {
		return sqldb.URL{}, fault.BadField("to", "must be mysql://user:password@host:3306")
	}
	u.Path = "/" + active.Name()
	place, err := sqldb.ParseURL(u.String())
	if err != nil {
		return place, err
	}
	return m.control.WithPassword(place.WithTLSOf(active))
}

// takesWrites reports whether the shard's head can be locked, which a read-only server refuses.
func takesWrites(ctx context.Context, active control.Placement) bool {
	return changeHead(ctx, active, func(*dbproxy.Head) {}) == nil
}

// promote fences the replica's copy and names it in the map, whereupon the first call opens it.
func (m *Mover) promote(ctx context.Context, active control.Placement, to sqldb.URL) error {
	const what = "replica, which must have been promoted,"
	replica, err := dbproxy.OpenCopy(ctx, to, active.Shard)
	if err != nil {
		return unusable(what, err)
	}
	defer replica.Close()
	reservation, err := m.control.Reserve(ctx, active.Shard)
	if err != nil {
		return err
	} else if reservation.From.Generation != active.Generation {
		return control.ErrReservationLost
	}
	_, err = replica.SetHead(ctx, func(head *dbproxy.Head) error {
		if head.Store != m.control.ID() || head.Fence != dbproxy.Unfenced && (head.Fence != dbproxy.Fenced || head.Generation != active.Generation) {
			return fault.New(fault.Precondition, "NOT_A_REPLICA", "%s is not a replica of shard %d", to, active.Shard)
		}
		head.Fence, head.Generation = dbproxy.Fenced, active.Generation
		return nil
	})
	if err != nil {
		return unusable(what, err)
	}
	if err := m.control.RememberPassword(to); err != nil {
		return err
	}
	if err := m.control.SwitchPlace(ctx, reservation, to); err != nil {
		return err
	}
	// The switch has listed the old primary as a spare. Nothing may write to that, since it may hold
	// the only record of lost writes, or come back as a replica.
	return m.control.ForgetSpare(ctx, active.Shard, active.URL)
}
