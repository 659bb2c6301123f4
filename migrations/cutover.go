package migrations

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/fault"
)

// checkInstances probes again, since an instance may have started after the move's first checks. An operator
// can give that one access, so the fault is Unavailable: the job is then retried, and keeps its copy.
func (mv *move) checkInstances(ctx context.Context) error {
	if err := mv.probe(ctx); err != nil {
		return fault.New(fault.Unavailable, control.ErrCannotFollow.Reason, "%v", err)
	}
	return nil
}

// narrowGap catches up again and again, until that is quick and has stopped getting quicker.
// The last catch-up, for which writes wait, will then be as short as it can be.
func (mv *move) narrowGap(ctx context.Context) error {
	mv.Report(PhaseCutover, 0, 0)
	if err := errors.Join(mv.source.CheckSchema(ctx), mv.target.Copy.CheckSchema(ctx), mv.Save(ctx)); err != nil {
		return err
	}
	for previous := time.Duration(0); ; {
		began := time.Now()
		rows, err := mv.catchUp(ctx, nil)
		if err != nil {
			return err
		}
		took := time.Since(began)
		if rows == 0 || took < fenceTimeout/4 && previous > 0 && took > previous*3/4 {
			return nil
		}
		previous = took
	}
}

// cutOver fences the source, switches the shard map, and opens the target. If it cannot switch, it opens the source again.
func (mv *move) cutOver(ctx context.Context) error {
	mv.reached(fencing)
	last, err := mv.shard.Fence(ctx, mv.reservation.From.Generation)
	if err != nil {
		return err // If the fence was set and only the reply was lost, the next write or run lifts it.
	}
	began := time.Now()
	err = mv.drainAndSwitch(ctx, last)

	// Writes are waiting, so one of the copies must open even if this instance is shutting down.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reopenTimeout)
	defer cancel()
	if err != nil {
		return errors.Join(err, mv.callOff(ctx, last.Generation))
	}
	if err := mv.target.Copy.Unfence(ctx, mv.reservation.Generation); err != nil {
		return err // The next write or run opens it.
	}
	mv.log.Info("a shard has cut over", "shard", mv.State.Shard, "to", mv.to.String(), "fenced", time.Since(began))
	mv.reached(opened)
	return nil
}

// callOff gives the fenced source a new generation, and opens it. If a switch that seemed to fail came first, it opens the target.
func (mv *move) callOff(ctx context.Context, fenced control.Generation) error {
	err := mv.control.Reopen(ctx, mv.State.Shard, fenced)
	_, stillClosed := mv.shard.EnsureOpen(ctx)
	return errors.Join(err, stillClosed)
}

// drainAndSwitch gives the target the changes up to the source's last head, and names it in the shard map.
func (mv *move) drainAndSwitch(ctx context.Context, last dbproxy.Head) error {
	mv.reached(fenced)
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	_, err := mv.applyChanges(ctx, last, func([]dbproxy.Patch) error { return nil })
	if err == nil {
		err = mv.target.RaiseMinVersion(ctx, last.MinVersion)
	}
	if err == nil {
		mv.reached(drained)
		err = mv.control.SwitchPlace(ctx, mv.reservation, mv.to)
	}
	if err == nil {
		mv.reached(switched)
	} else if ctx.Err() != nil {
		return control.ErrReservationLost.Because(fmt.Errorf("it took more than %s", fenceTimeout))
	}
	return err
}

// finish marks the old copy as retired. Its fence keeps it closed even if that fails.
func (mv *move) finish(ctx context.Context) error {
	spares, err := mv.control.Spares(ctx, mv.State.Shard)
	if err != nil {
		return err
	}
	if len(spares) > 0 {
		err := changeHead(ctx, spares[0], func(h *dbproxy.Head) {
			if h.Fence == dbproxy.Fenced && h.Generation == spares[0].Generation {
				h.Fence = dbproxy.Retired
			}
		})
		if err != nil {
			mv.log.Warn("a shard's old copy stays fenced instead of retired", "shard", mv.State.Shard, "error", err)
		}
	}
	mv.Report(PhaseMoved, mv.State.Rows, 0)
	return nil
}

// changeHead locks the head of a copy that is not in use, and stores what change makes of it.
func changeHead(ctx context.Context, place control.Placement, change func(*dbproxy.Head)) error {
	ctx, cancel := context.WithTimeout(ctx, spareTimeout)
	defer cancel()
	c, err := dbproxy.OpenCopy(ctx, place.URL, place.Shard)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.SetHead(ctx, func(h *dbproxy.Head) error {
		change(h)
		return nil
	})
	return err
}

// cancel undoes a move that has not switched. It destroys a target that the move made, and retires again one that it reused.
func (mv *move) cancel(ctx context.Context) error {
	if arrived, err := mv.reserve(ctx); err != nil {
		return err
	} else if arrived {
		return mv.finish(ctx)
	}
	spares, err := mv.control.Spares(ctx, mv.State.Shard)
	if err != nil {
		return err
	}
	for _, spare := range spares {
		switch {
		case spare.URL.String() != mv.to.String():
		case mv.State.Reused:
			err = changeHead(ctx, spare, func(h *dbproxy.Head) {
				if h.Fence == dbproxy.Standby && h.Generation < mv.reservation.Generation {
					h.Generation, h.Fence = mv.reservation.Generation, dbproxy.Retired
				}
			})
		case spare.Generation == 0:
			err = mv.destroy(ctx, spare, mv.reservation)
		}
	}
	if err != nil {
		mv.log.Warn("a cancelled move has left its target as it was", "shard", mv.State.Shard, "error", err)
	}
	return job.ErrCancelled
}
