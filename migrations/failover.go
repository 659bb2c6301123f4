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
		home, err := m.control.Placement(ctx, shard)
		if err != nil {
			return nil, err
		}
		if home.URL.Address() != from {
			continue
		}
		replica, err := m.replicaOf(home.URL, to)
		if err != nil {
			return nil, err
		}
		if len(plans) == 0 && takesWrites(ctx, home) {
			return nil, fault.New(fault.Precondition, "PRIMARY_ALIVE",
				"%s still takes writes; stop it or set super_read_only first, or use `gaojian shard move`", from)
		}
		if err := m.promote(ctx, home, replica); err != nil {
			return nil, err
		}
		m.log.Warn("the shard now follows a promoted replica", "shard", shard, "from", home.URL.String(), "to", replica.String())
		plans = append(plans, Plan{Shard: shard, From: home.URL, To: replica})
	}
	if len(plans) == 0 {
		return nil, fault.BadField("from", "is not the host:port of any shard; `gaojian shard list` shows them")
	}
	return plans, nil
}

// replicaOf returns the database on a server that has the same name as home.
func (m *Mover) replicaOf(home sqldb.URL, server string) (sqldb.URL, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != string(sqldb.MySQL) {
		return sqldb.URL{}, fault.BadField("to", "must be mysql://user:password@host:3306")
	}
	u.Path = "/" + home.Name()
	place, err := sqldb.ParseURL(u.String())
	if err != nil {
		return place, err
	}
	return m.control.WithPassword(place.WithTLSOf(home))
}

// takesWrites reports whether the shard's head can be locked, which a read-only server refuses.
func takesWrites(ctx context.Context, home control.Placement) bool {
	return changeHead(ctx, home, func(*dbproxy.Head) {}) == nil
}

// promote fences the replica's copy and names it in the map, whereupon the first call opens it.
func (m *Mover) promote(ctx context.Context, home control.Placement, to sqldb.URL) error {
	const what = "replica, which must have been promoted,"
	replica, err := dbproxy.OpenCopy(ctx, to, home.Shard)
	if err != nil {
		return unusable(what, err)
	}
	defer replica.Close()
	claim, err := m.control.Claim(ctx, home.Shard)
	if err != nil {
		return err
	} else if claim.From.Generation != home.Generation {
		return control.ErrClaimLost
	}
	_, err = replica.SetHead(ctx, func(head *dbproxy.Head) error {
		if head.Store != m.control.ID() || head.Fence != dbproxy.Unfenced && (head.Fence != dbproxy.Fenced || head.Generation != home.Generation) {
			return fault.New(fault.Precondition, "NOT_A_REPLICA", "%s is not a replica of shard %d", to, home.Shard)
		}
		head.Fence, head.Generation = dbproxy.Fenced, home.Generation
		return nil
	})
	if err != nil {
		return unusable(what, err)
	}
	if err := m.control.RememberPassword(to); err != nil {
		return err
	}
	if err := m.control.Switch(ctx, claim, to); err != nil {
		return err
	}
	// The switch has listed the old primary as a spare. Nothing may write to that, since it may hold
	// the only record of lost writes, or come back as a replica.
	return m.control.ForgetSpare(ctx, home.Shard, home.URL)
}
