package command

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	timerPoll = 250 * time.Millisecond
	timerPage = 256
	// restPerWaiting spaces out the passes over timers that must wait, so that many of them cost no more than a few.
	restPerWaiting = time.Millisecond
)

// RunTimers wakes each archive when its time comes, until ctx ends. A timer is a
// column of its archive's snapshot, so it outlives a restart. Whether it is due
// is decided by the shard's clock under the head lock, so it never fires early
// or twice, however many instances run this.
func (s *Service) RunTimers(ctx context.Context, log *slog.Logger) error {
	return s.store.OnEach(func(shard *dbproxy.Shard) error {
		pass := &timerPass{service: s, shard: shard}
		outage := retry.Outage{Log: log.With("shard", shard.Number()), Level: slog.LevelWarn, Began: "timers cannot fire", Ended: "timers fire again"}
		for ctx.Err() == nil {
			more, err := pass.step(ctx)
			outage.Note(ctx, err)
			if err != nil || !more {
				_ = retry.Sleep(ctx, timerPoll)
			}
		}
		return nil
	})
}

// timerPass goes through a shard's due timers. Some stay due: a locked archive is not purged, nor is any while purges
// are off, and nothing happens to legacy's archives while it is the master. The pass steps over those, so that they
// delay no other, and starts again from the first now and then.
type timerPass struct {
	service *Service
	shard   *dbproxy.Shard

	after     dbproxy.Timer[idgen.AID] // the last that stayed due
	restartAt time.Time
	purgesOff bool // when the pass started
}

// step wakes one page of timers, and reports whether more may be due.
func (p *timerPass) step(ctx context.Context) (more bool, err error) {
	timers, head, err := Archives(p.shard).Timers(ctx, p.after, timerPage)
	if err != nil {
		return false, err
	}
	if len(timers) > 0 {
		// The lost history may have locked or postponed what is now due to open.
		if err := p.shard.AwaitSalvage(ctx, head.Era, dbproxy.NoWitness); err != nil {
			return false, err
		}
		p.service.readSwitchesFor(ctx, head)
	}
	orders := make([]Order, len(timers))
	for i, timer := range timers {
		orders[i] = Order{Call: Call{Actor: "timer", Origin: eventlog.OriginTimer}, AID: timer.ID, Command: archive.Wake{}}
	}
	for i, result := range p.service.ExecuteAll(ctx, orders) {
		if !result.Changed {
			p.after, p.restartAt = timers[i], p.restartAt.Add(restPerWaiting)
		}
		if !errors.Is(result.Err, ErrLegacyMaster) && !errors.Is(result.Err, archive.ErrNotFound) { // It may have been purged meanwhile.
			err = errors.Join(err, result.Err)
		}
	}

	more = len(timers) == timerPage
	purgesOff := p.service.store.Control().Switches().On(control.PurgesOff)
	if !more && (time.Now().After(p.restartAt) || purgesOff != p.purgesOff) {
		p.after, p.restartAt, p.purgesOff = dbproxy.Timer[idgen.AID]{}, time.Now(), purgesOff
	}
	return more, err
}

// readSwitchesFor reads the switches once in each of a shard's eras, since a new era turns purges off.
// If that fails, purges stay off and the other timers go on.
func (s *Service) readSwitchesFor(ctx context.Context, head dbproxy.Head) {
	read := s.switchesReadIn.Of(head.Shard)
	if read.Load() != int64(head.Era) && s.store.Control().Switches().Refresh(ctx) == nil {
		read.Store(int64(head.Era))
	}
}

// purgesOff reports whether the trash's timer must purge nothing on a shard.
func (s *Service) purgesOff(head dbproxy.Head) bool {
	return s.switchesReadIn.Of(head.Shard).Load() != int64(head.Era) || s.store.Control().Switches().On(control.PurgesOff)
}
