package migrations

import (
	"context"
	"errors"
	"slices"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

type dropState struct {
	Shard  idgen.Shard `json:"shard"`
	Place  sqldb.Ref   `json:"place"`
	Forget bool        `json:"forget"`
}

// Drop starts to destroy a spare copy of a shard, and returns its place. With no
// place given there must be just one. With forget it only strikes the copy off
// the list, as when its server is gone.
func (m *Mover) Drop(ctx context.Context, shard idgen.Shard, place sqldb.URL, forget bool) (sqldb.URL, job.Job, error) {
	if err := m.control.CheckShard(shard); err != nil {
		return place, job.Job{}, err
	}
	spares, err := m.control.Spares(ctx, shard)
	if err != nil {
		return place, job.Job{}, err
	}
	if !place.IsZero() {
		spares = slices.DeleteFunc(spares, func(spare control.Placement) bool { return spare.URL.String() != place.String() })
	}
	switch {
	case len(spares) == 0:
		return place, job.Job{}, fault.New(fault.Precondition, "NO_OLD_COPY", "shard %d has no such spare copy; `gaojian shard list` shows those there are", shard)
	case len(spares) > 1:
		return place, job.Job{}, fault.BadField("place", "must say which of the %d spare copies to drop; `gaojian shard list` shows them", len(spares))
	}
	place = spares[0].URL
	if !forget {
		if _, err := m.survey(ctx, place, shard); err != nil {
			return place, job.Job{}, unusable("copy", err)
		}
		// If the shard's active copy cannot be reached, the spare may be all that is left of it.
		if _, err := m.store.Shards()[shard].Head(ctx); err != nil {
			return place, job.Job{}, unusable("shard", err)
		}
	}
	j, err := job.Start(ctx, m.board, dropKind, JobName(shard), dropState{Shard: shard, Place: m.control.RefTo(place), Forget: forget}, job.Steering{})
	if errors.Is(err, job.ErrActive) {
		err = errBusy(j)
	}
	return place, j, err
}

func (m *Mover) runDrop(ctx context.Context, run *job.Run[dropState]) error {
	run.Report("dropping", 0, 0)
	if err := run.Pace(ctx, 0); err != nil {
		return err
	}
	place, err := m.control.Resolve(run.State.Place)
	if err != nil {
		return err
	}
	if run.State.Forget {
		return m.control.ForgetSpare(ctx, run.State.Shard, place)
	}
	active, err := m.store.Shards()[run.State.Shard].EnsureOpen(ctx)
	if err != nil {
		return err
	}
	reservation, err := m.control.Reserve(ctx, run.State.Shard)
	if err := errors.Join(err, run.CheckLease(ctx)); err != nil {
		return err
	} else if reservation.From.Generation != active.Generation {
		return errStartOver
	}
	return m.destroy(ctx, control.Placement{Shard: run.State.Shard, URL: place}, reservation)
}

// destroy removes a spare copy and its record.
func (m *Mover) destroy(ctx context.Context, spare control.Placement, reservation control.Reservation) error {
	found, err := m.survey(ctx, spare.URL, spare.Shard)
	if err != nil {
		return err
	}
	if found.Generation == reservation.From.Generation {
		return fault.New(fault.Precondition, "COPY_IN_USE",
			"%s is the shard's home under another name, or a clone of it. --forget strikes it off the list and leaves it alone", spare.URL)
	}
	if found.Store != "" {
		c, err := dbproxy.OpenCopy(ctx, spare.URL, spare.Shard)
		if err != nil {
			return err
		}
		defer c.Close()
		if _, err := c.SetHead(ctx, func(h *dbproxy.Head) error { return makeStandby(h, m.control.ID(), reservation) }); err != nil {
			return err
		}
		if err := (dbproxy.Filling{Copy: c, Generation: reservation.Generation}).Destroy(ctx); err != nil {
			return err
		}
	}
	return m.control.ForgetSpare(ctx, spare.Shard, spare.URL)
}
