package backup

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// targetLost chooses the place for one shard. It overwrites no rows but those of a restore that did not finish.
func (r *restorer) targetLost(ctx context.Context, store *dbproxy.Store, lost *apiv1.LostShard) error {
	last := r.chain.Last()
	if last.Store != r.control.ID() || len(last.Shards) != r.control.Shards() {
		return fault.New(fault.Precondition, "FOREIGN_BACKUP", "%s is a backup of another store, or from before this one was restored whole", last.Name)
	}
	if err := r.control.CheckShard(idgen.Shard(lost.GetShard())); err != nil {
		return err
	}
	shard := store.Shards()[lost.GetShard()]
	active, err := r.control.Placement(ctx, shard.Number())
	if err != nil {
		return err
	}
	place := active.URL
	if lost.GetTo() != "" {
		if place, err = sqldb.ParseURL(lost.GetTo()); err != nil {
			return err
		}
		if place, err = r.control.WithPassword(place); err != nil {
			return err
		}
	}
	if err := confirmLoss(ctx, shard, active, lost.GetAbandon()); err != nil {
		return err
	}

	if _, err := dbproxy.Survey(ctx, place, active.Shard, r.control.ID()); err != nil {
		return err
	}
	err = r.addTarget(ctx, active.Shard, place, func(head dbproxy.Head) error {
		if head.Store == "" || head.Store == r.control.ID() && head.Fence == dbproxy.Standby && head.Era > last.Shards[active.Shard].Era {
			return nil
		}
		return fault.New(fault.Precondition, "TARGET_NOT_EMPTY",
			"%s holds a copy of shard %d, which may be newer than the backup; choose another place with --to", place, active.Shard)
	})
	if err != nil {
		return err
	}
	return r.control.RememberPassword(place)
}

// confirmLoss refuses a shard that may still take writes, since it would then be writable in two places.
func confirmLoss(ctx context.Context, shard *dbproxy.Shard, active control.Placement, abandon bool) error {
	head, err := headAt(ctx, active)
	if err == nil && interrupted(head, active) {
		return nil
	}
	// A deleted SQLite file lives on for the process that has it open.
	if _, unreadable := shard.Head(ctx); unreadable == nil || err == nil && head.Store != "" {
		return fault.New(fault.Precondition, "SHARD_NOT_LOST", "shard %d is not lost, and a restore would undo its newer writes", active.Shard)
	}
	if err != nil && !abandon {
		return fault.New(fault.Precondition, "SHARD_UNREACHABLE",
			"%s cannot be read, but may still hold shard %d; if it is gone for good and no instance can reach it, give --to and --abandon", active.URL, active.Shard).Because(err)
	}
	return nil
}

// headAt returns a head without a store where the database, its tables or the row are gone.
func headAt(ctx context.Context, active control.Placement) (head dbproxy.Head, err error) {
	old, err := dbproxy.OpenCopy(ctx, active.URL, active.Shard)
	if err == nil {
		defer old.Close()
		head, err = old.Head(ctx)
	}
	if errors.Is(err, sqldb.ErrMissing) || sqldb.IsNoTable(err) {
		return dbproxy.Head{}, nil
	}
	return head, err
}
