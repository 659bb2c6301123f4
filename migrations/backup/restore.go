package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// maxRestoreBytes bounds the rows that a restore holds in memory, however many shards there are.
const maxRestoreBytes = 16 << 20

// ErrNotEmpty refuses to restore over data.
var ErrNotEmpty = fault.New(fault.Precondition, "STORE_NOT_EMPTY",
	"the store is not empty; restore into a new --data directory or --store, or name a lost shard with --shard")

// Restore brings back a lost shard or, if that is nil, fills an empty store, and
// returns the era begun. The store may be serving. If it fails part of the way,
// the shards concerned take no calls until it has been run again.
func (c Chain) Restore(ctx context.Context, store *dbproxy.Store, lost *apiv1.LostShard) (era eventlog.Era, err error) {
	r := restorer{control: store.Control(), chain: c, targets: map[idgen.Shard]*target{}}
	defer r.close()
	if lost != nil {
		err = r.aimAtLost(ctx, store, lost)
	} else {
		err = r.aimAtAll(ctx, store)
	}
	if err != nil {
		return 0, err
	}
	if era, err = r.run(ctx); err != nil || lost == nil {
		return era, err
	}
	// The master may have changed since the backup. Shards that are lost as well cannot say.
	if latest, _ := store.Admission(ctx); latest.Term > 0 {
		err = store.Shards()[lost.GetShard()].SetAdmission(ctx, latest)
	}
	return era, err
}

func (r *restorer) aimAtAll(ctx context.Context, store *dbproxy.Store) error {
	if have, want := r.control.Shards(), len(r.chain.Last().Shards); have != want {
		return fault.New(fault.Precondition, "SHARD_COUNT_DIFFERS", "the backup has %d logical shards and the store has %d; restore into a new store with --shards %[1]d", want, have)
	}
	for _, shard := range store.Shards() {
		home, err := r.control.Placement(ctx, shard.Number())
		if err != nil {
			return err
		}
		err = r.aim(ctx, home.Shard, home.URL, func(head dbproxy.Head) error {
			if head.Store == r.control.ID() && (head.Point() == dbproxy.Point{} || interrupted(head, home)) {
				return nil
			}
			return ErrNotEmpty
		})
		if err != nil {
			return err
		}
	}
	last := r.chain.Last().Manifest
	if last.Adopting { // Legacy is ahead of the backup. A term that is over keeps submits off until an operator has decided.
		last.IDPlan.Term = 1
	}
	return r.control.Succeed(ctx, last.Record)
}

// interrupted reports whether a shard's home was left by a restore that did not finish.
func interrupted(head dbproxy.Head, home control.Placement) bool {
	return head.Fence == dbproxy.Standby && head.Generation > home.Generation
}

// restorer fills standby copies of some shards, and then opens them together.
type restorer struct {
	control *control.Control
	chain   Chain
	targets map[idgen.Shard]*target
}

type target struct {
	dbproxy.Filling
	vacant  func(dbproxy.Head) error // refuses a copy that must not be overwritten
	before  dbproxy.Head
	patches chan dbproxy.Patch
}

// aim makes a database the target for a shard, if it is vacant.
func (r *restorer) aim(ctx context.Context, shard idgen.Shard, place sqldb.URL, vacant func(dbproxy.Head) error) (err error) {
	t := &target{vacant: vacant, patches: make(chan dbproxy.Patch, 8)}
	if t.Copy, err = dbproxy.CreateCopy(ctx, place, shard); err != nil {
		return err
	}
	r.targets[shard] = t
	if t.before, err = t.Copy.Head(ctx); err != nil {
		return err
	}
	return vacant(t.before)
}

func (r *restorer) close() {
	for _, t := range r.targets {
		_ = t.Copy.Close()
	}
}

func (r *restorer) run(ctx context.Context) (era eventlog.Era, err error) {
	for _, cut := range r.chain.Last().Shards {
		era = max(era, cut.Era)
	}
	if era, err = r.control.NewEra(ctx, era); err != nil {
		return 0, err
	}
	places, err := r.seize(ctx, era)
	if err != nil {
		return 0, err
	}
	if err := r.fill(ctx); err != nil {
		return 0, err
	}
	return era, r.control.SwitchAll(ctx, places)
}

// seize makes every target a standby. A write may have come in since they were
// found vacant, and then those already seized are given back.
func (r *restorer) seize(ctx context.Context, era eventlog.Era) (map[control.Claim]sqldb.URL, error) {
	places := map[control.Claim]sqldb.URL{}
	for shard, t := range r.targets {
		claim, err := r.control.Claim(ctx, shard)
		if err == nil {
			_, err = t.Copy.SetHead(ctx, func(head *dbproxy.Head) error {
				t.before, t.Generation = *head, claim.Generation
				head.Store, head.Generation, head.Fence, head.Era = r.control.ID(), claim.Generation, dbproxy.Standby, era
				return t.vacant(t.before)
			})
		}
		if err != nil {
			return nil, errors.Join(err, r.release(ctx, places))
		}
		places[claim] = t.Copy.URL()
	}
	return places, nil
}

func (r *restorer) release(ctx context.Context, seized map[control.Claim]sqldb.URL) error {
	var errs []error
	for claim := range seized {
		t := r.targets[claim.From.Shard]
		_, err := t.Copy.SetHead(context.WithoutCancel(ctx), func(head *dbproxy.Head) error {
			if head.Generation == t.Generation {
				*head = t.before
			}
			return nil
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// fill reads the chain once, and writes to all targets side by side.
func (r *restorer) fill(ctx context.Context) error {
	filling, ctx := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(maxRestoreBytes)
	for shard, t := range r.targets {
		filling.Go(func() error {
			if err := t.fill(ctx, room, r.chain.Last().Shards[shard]); err != nil {
				return fmt.Errorf("shard %d: %w", shard, err)
			}
			return nil
		})
	}
	filling.Go(func() error {
		for _, f := range r.chain {
			if err := f.records(func(rec record) error { return r.targets[rec.Shard].send(ctx, room, rec.Patch) }); err != nil {
				return err
			}
		}
		for _, t := range r.targets {
			close(t.patches)
		}
		return nil
	})
	return filling.Wait()
}

func weight(patch dbproxy.Patch) int64 { return int64(min(patch.Size(), maxRestoreBytes)) }

// send drops the patch if t is nil, as it is for a shard that is not being restored.
func (t *target) send(ctx context.Context, room *semaphore.Weighted, patch dbproxy.Patch) error {
	if t == nil {
		return nil
	}
	if err := room.Acquire(ctx, weight(patch)); err != nil {
		return err
	}
	select {
	case t.patches <- patch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *target) fill(ctx context.Context, room *semaphore.Weighted, end Cut) error {
	if err := persist(ctx, func() error { return t.Clear(ctx) }); err != nil {
		return err
	}
	for {
		select {
		case patch, more := <-t.patches:
			if !more {
				return persist(ctx, func() error { return cmp.Or(t.RaiseMinVersion(ctx, end.MinVersion), t.Apply(ctx, end.Point)) })
			}
			if err := persist(ctx, func() error { return t.Apply(ctx, dbproxy.Point{}, patch) }); err != nil {
				return err
			}
			room.Release(weight(patch))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// persist repeats a write through deadlocks, which shards that share a database
// meet, and short outages. A restore can take hours, and cannot be resumed.
func persist(ctx context.Context, write func() error) error {
	return sqldb.Retry(ctx, time.Minute, write)
}
