// Package sweep deletes the files that nothing uses: abandoned uploads, and those of purged archives.
//
// It only finds things out and does the deleting. Whether an upload may end is decided under its shard's
// lock, in command/upload, so any number of sweepers, however late, delete nothing that has been claimed.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/projections/follow"
)

const timerPage = 256

// Nobody waits for a deletion.
var pace = follow.Pace{Poll: time.Second, Linger: time.Second, MaxRetry: 10 * time.Second}

var call = command.Call{Actor: "sweeper", Origin: eventlog.OriginTimer}

// Sweeper sweeps a store's media.
type Sweeper struct {
	place    *media.Place
	follower *follow.Follower
}

// New returns a sweeper, which works while Run runs.
func New(store *dbproxy.Store, place *media.Place, leases *control.Leases, log *slog.Logger) *Sweeper {
	return &Sweeper{place: place, follower: &follow.Follower{
		Doing: "deleting the unused files", Store: store, Pace: pace, Log: log,
		Lease: follow.Lease{Leases: leases, Name: "media"}, Alarm: new(alarm.Failures),
		Start: func(shard *dbproxy.Shard) follow.Handler {
			return (&shardSweeper{store: store, place: place, shard: shard}).step
		},
	}}
}

// Run sweeps until ctx ends. It asks for no lease until there are uploads and this
// instance can reach them, so one without the store's media leaves the work to the others.
func (s *Sweeper) Run(ctx context.Context) error {
	for retry.Sleep(ctx, pace.Poll) == nil {
		if used, _ := s.place.Used(ctx); used && s.place.Check(ctx) == nil { // Other alarms tell of any failure.
			return s.follower.Run(ctx)
		}
	}
	return nil
}

// Stopped is an alarm.Probe.
func (s *Sweeper) Stopped(ctx context.Context) error { return s.follower.Alarm.Probe(ctx) }

// shardSweeper works on one shard: on the purges in its log, and on the timers of its uploads.
type shardSweeper struct {
	store *dbproxy.Store
	place *media.Place
	shard *dbproxy.Shard

	swept, recorded *eventlog.Mark // nil until it has been read
	after           dbproxy.Timer[media.ID]
	auditing        audit
}

func (s *shardSweeper) step(ctx context.Context) (more bool, err error) {
	morePurges, unreleased := s.releasePurged(ctx)
	moreToAudit, unaudited := s.audit(ctx)
	moreTimers, unswept := s.fireTimers(ctx)
	return morePurges || moreToAudit || moreTimers, errors.Join(unreleased, unaudited, unswept)
}

// fireTimers works on one page of the uploads that are due. Some stay due, as while purges are off, so it goes on past them.
func (s *shardSweeper) fireTimers(ctx context.Context) (more bool, err error) {
	timers, head, err := command.UploadsOn(s.shard).Timers(ctx, s.after, timerPage)
	if err != nil {
		return false, err
	}
	s.after = dbproxy.Timer[media.ID]{}
	if len(timers) == 0 {
		return false, nil
	} else if len(timers) == timerPage {
		s.after = timers[timerPage-1]
	}
	ids := make([]media.ID, len(timers))
	for i, timer := range timers {
		ids[i] = timer.ID
	}
	due, err := command.ReadUploads(ctx, s.shard, ids)
	if err != nil {
		return false, err
	}
	// A restore turns purges off, and its store may share its media with the one that was backed up.
	// The switches are read after the head, so they are no older than its era.
	switches := s.store.Control().Switches()
	if err := switches.Refresh(ctx); err != nil {
		return false, err
	}
	mayDelete := !switches.On(control.PurgesOff)

	settled, err := s.settle(ctx, head, due, mayDelete)
	if mayDelete {
		err = errors.Join(err, s.remove(ctx, settled))
	}
	return mayDelete && len(timers) == timerPage, err
}

// settle confirms or drops the claims that are due, and ends the uploads that have expired. It returns them as they are afterwards.
func (s *shardSweeper) settle(ctx context.Context, head dbproxy.Head, due []*upload.State, mayEnd bool) (settled []*upload.State, err error) {
	var orders []command.UploadOrder
	users := newUsers(s.store)
	for _, u := range due {
		if u.Ended() {
			settled = append(settled, u)
			continue
		}
		order, unknown := users.settlementOf(ctx, head, u, mayEnd)
		if err = cmp.Or(err, unknown); unknown == nil && (mayEnd || len(order.Used)+len(order.Unused) > 0) {
			orders = append(orders, command.UploadOrder{ID: u.ID, Command: order})
		}
	}
	for _, outcome := range command.ExecuteOnUploads(ctx, s.store, call, 0, orders...) {
		if err = cmp.Or(err, outcome.Err); outcome.Err == nil {
			settled = append(settled, outcome.State)
		}
	}
	return settled, err
}

// remove deletes the bytes of those of the uploads that have ended.
func (s *shardSweeper) remove(ctx context.Context, uploads []*upload.State) (err error) {
	uploads = slices.DeleteFunc(uploads, func(u *upload.State) bool { return !u.Ended() })
	if len(uploads) == 0 {
		return nil
	}
	// In the wrong place every file would seem to be gone already.
	if err := s.place.Check(ctx); err != nil {
		return err
	}
	var orders []command.UploadOrder
	for _, u := range uploads {
		if failed := s.place.Remove(ctx, u.Object()); failed != nil {
			err = cmp.Or(err, failed)
		} else {
			orders = append(orders, command.UploadOrder{ID: u.ID, Command: upload.NoteRemoval{}})
		}
	}
	return cmp.Or(err, s.execute(ctx, orders))
}

func (s *shardSweeper) execute(ctx context.Context, orders []command.UploadOrder) (err error) {
	for some := range slices.Chunk(orders, timerPage) {
		for _, outcome := range command.ExecuteOnUploads(ctx, s.store, call, 0, some...) {
			err = cmp.Or(err, outcome.Err)
		}
	}
	return err
}
