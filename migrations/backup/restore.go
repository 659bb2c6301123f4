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
		err = r.targetLost(ctx, store, lost)
	} else {
		err = r.targetAll(ctx, store)
	}
	if err != nil {
		return 0, err
	}
	if era, err = r.run(ctx); err != nil || lost == nil {
		return era, err
	}
	// A legacy database may have become the master, or stopped being it, since the backup. The other shards know,
	// and the error is dropped because some of them may be lost too.
	if latest, _ := store.Admission(ctx); latest.Term > 0 {
		err = store.Shards()[lost.GetShard()].SetAdmission(ctx, latest)
	}
	return era, err
}

// targetAll makes the active copy of every shard of an empty store a target, and has the store succeed the one that was backed up.
func (r *restorer) targetAll(ctx context.Context, store *dbproxy.Store) error {
	if have, want := r.control.Shards(), len(r.chain.Last().Shards); have != want {
		return fault.New(fault.Precondition, "SHARD_COUNT_DIFFERS", "the backup has %d logical shards and the store has %d; restore into a new store with --shards %[1]d", want, have)
	}
	for _, shard := range store.Shards() {
		active, err := r.control.Placement(ctx, shard.Number())
		if err != nil {
			return err
		}
		err = r.addTarget(ctx, active.Shard, active.URL, func(head dbproxy.Head) error {
			if head.Store == r.control.ID() && (head.Point() == dbproxy.Point{} || interrupted(head, active)) {
				return nil
			}
			return ErrNotEmpty
		})
		if err != nil {
			return err
		}
	}
	last := r.chain.Last().Manifest
	if last.Adopting {
		// The legacy database has issued ids since the backup. Giving the plan a term that is over
		// refuses submits until an operator resumes the adoption or abandons it.
		last.IDPlan.Term = 1
	}
	return r.control.Succeed(ctx, last.Record)
}

// interrupted reports whether a shard's active copy was left by a restore that did not finish.
func interrupted(head dbproxy.Head, active control.Placement) bool {
	return head.Fence == dbproxy.Standby && head.Generation > active.Generation
}

// restorer fills standby copies of some shards, and then opens them together.
type restorer struct {
	control *control.Control
	chain   Chain
	targets map[idgen.Shard]*target
}

// target is the copy that one shard is restored into.
type target struct {
	dbproxy.Filling
	checkVacant func(dbproxy.Head) error // refuses a copy that must not be overwritten
	before      dbproxy.Head
	patches     chan dbproxy.Patch
}

// addTarget makes a database the target for a shard, if it is vacant.
func (r *restorer) addTarget(ctx context.Context, shard idgen.Shard, place sqldb.URL, checkVacant func(dbproxy.Head) error) (err error) {
	t := &target{checkVacant: checkVacant, patches: make(chan dbproxy.Patch, 8)}
	if t.Copy, err = dbproxy.CreateCopy(ctx, place, shard); err != nil {
		return err
	}
	r.targets[shard] = t
	if t.before, err = t.Copy.Head(ctx); err != nil {
		return err
	}
	return checkVacant(t.before)
}

func (r *restorer) close() {
	for _, t := range r.targets {
		_ = t.Copy.Close()
	}
}

// run fills the targets in a new era, and then names them all in the shard map at once.
func (r *restorer) run(ctx context.Context) (era eventlog.Era, err error) {
	for _, end := range r.chain.Last().Shards {
		era = max(era, end.Era)
	}
	if era, err = r.control.NewEra(ctx, era); err != nil {
		return 0, err
	}
	places, err := r.makeStandbys(ctx, era)
	if err != nil {
		return 0, err
	}
	if err := r.fill(ctx); err != nil {
		return 0, err
	}
	return era, r.control.SwitchPlaces(ctx, places)
}

// makeStandbys makes every target a standby. A write may have come in since they were
// found vacant, and then the others get their old heads back.
func (r *restorer) makeStandbys(ctx context.Context, era eventlog.Era) (map[control.Reservation]sqldb.URL, error) {
	places := map[control.Reservation]sqldb.URL{}
	for shard, t := range r.targets {
		reservation, err := r.control.Reserve(ctx, shard)
		if err == nil {
			_, err = t.Copy.SetHead(ctx, func(head *dbproxy.Head) error {
				t.before, t.Generation = *head, reservation.Generation
				head.Store, head.Generation, head.Fence, head.Era = r.control.ID(), reservation.Generation, dbproxy.Standby, era
				return t.checkVacant(t.before)
			})
		}
		if err != nil {
			return nil, errors.Join(err, r.release(ctx, places))
		}
		places[reservation] = t.Copy.URL()
	}
	return places, nil
}

// release undoes makeStandbys.
func (r *restorer) release(ctx context.Context, standbys map[control.Reservation]sqldb.URL) error {
	var errs []error
	for reservation := range standbys {
		t := r.targets[reservation.From.Shard]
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

func (t *target) fill(ctx context.Context, room *semaphore.Weighted, end ShardEnd) error {
	if err := keepTrying(ctx, func() error { return t.Clear(ctx) }); err != nil {
		return err
	}
	for {
		select {
		case patch, more := <-t.patches:
			if !more {
				return keepTrying(ctx, func() error { return cmp.Or(t.RaiseMinVersion(ctx, end.MinVersion), t.Apply(ctx, end.Point)) })
			}
			if err := keepTrying(ctx, func() error { return t.Apply(ctx, dbproxy.Point{}, patch) }); err != nil {
				return err
			}
			room.Release(weight(patch))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// keepTrying repeats a write through deadlocks, which shards that share a database
// meet, and short outages. A restore can take hours, and cannot be resumed.
func keepTrying(ctx context.Context, write func() error) error {
	return sqldb.Retry(ctx, time.Minute, write)
}
