// Package site keeps a second site's C side from its home's public topics alone.
//
// The site takes a snapshot and then follows the feed. Documents and cursors
// commit together, so it goes on after a restart, with or without home. When
// home refuses a cursor, a new build is filled beside the old one. When home
// refuses the token, the site cannot learn of takedowns, and stops serving. When
// home is too old to read one of its shards, viewers get only what home confirms.
package site

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/public"
)

const (
	pageSize    = 1000
	poll        = 200 * time.Millisecond
	retryPause  = time.Second
	callTimeout = 20 * time.Second
	// firstTimeout is a little longer than home takes to find that a shard hangs.
	firstTimeout = 6 * time.Second
)

// The ways in which a site fails to follow its home.
var (
	ErrHomeDown = &fault.Error{
		Code: fault.Unavailable, Reason: "HOME_UNAVAILABLE", RetryAfter: retryPause,
		Message: "this site cannot reach its home, and serves only public reads; try again, with the same request id if it was a write",
	}
	ErrTokenRefused = fault.New(fault.Unavailable, "HOME_TOKEN_REFUSED",
		"home refuses this site's --home-token, so the site serves nothing; restart it with a subscriber's token that has not expired")
	ErrHomeTooOld = fault.New(fault.Unavailable, dbproxy.ErrProgramTooOld.Reason,
		"a newer version of gaojian has stored facts that this site's home does not understand; upgrade home's instances")
)

// Mirror keeps a model in step with home.
type Mirror struct {
	Home  apiv1.EventServiceClient
	Model *public.Model
	Log   *slog.Logger

	trouble atomic.Pointer[error] // what the last step failed with
	refused atomic.Bool           // home refused the token, and the site has not caught up since
	// current is the Build that gets home's changes, or zero while home does not answer.
	current atomic.Int32
	backlog atomic.Pointer[time.Time] // when a page of changes last left more to read
	tooOld  atomic.Pointer[time.Time] // when home last answered that a shard needs a newer program
}

// Serving fails unless the site has a build that it may give to readers.
func (m *Mirror) Serving(ctx context.Context) error {
	if m.refused.Load() {
		return ErrTokenRefused
	}
	return projections.Serving(ctx, m.Model)
}

// Following is Serving, and also fails unless the last look at home succeeded.
func (m *Mirror) Following(ctx context.Context) error {
	if last := m.trouble.Load(); last != nil && *last != nil {
		return *last
	}
	return m.Serving(ctx)
}

// Run follows home until ctx ends.
func (m *Mirror) Run(ctx context.Context) error {
	loop := follow.Loop{Doing: "following home", Pace: follow.Pace{Poll: poll, MaxRetry: retryPause}, Log: m.Log}
	loop.Run(ctx, func(ctx context.Context) (bool, error) {
		for {
			more, err := m.step(ctx)
			m.trouble.Store(&err)
			// One shard that is down at home must not make the others' changes wait for a retry.
			if !more || err == nil || ctx.Err() != nil {
				return more, err
			}
		}
	})
	return nil
}

// step moves the current build on, and reports whether there is more to do at once.
// There can be although it fails, when only some of home's shards are down.
func (m *Mirror) step(ctx context.Context) (more bool, err error) {
	builds, err := m.Model.Builds(ctx)
	if err != nil {
		return false, err
	}
	if builds.Current == 0 {
		return m.startOver(ctx, builds)
	}
	if builds.Served == builds.Current {
		if damage := m.Model.Damage(ctx); errors.Is(damage, public.ErrDamaged) {
			m.Log.Warn("the site's copy is damaged; taking a new snapshot", "error", damage)
			return m.startOver(ctx, builds)
		}
	}
	r := round{Mirror: m}
	if r.at, err = projections.CheckpointOf(ctx, m.Model, 0); err != nil {
		return false, err
	}
	r.cursors = cursorsOf(r.at)
	if r.at.Full() {
		more, err = r.follow(ctx)
	} else {
		err = r.copy(ctx)
		more = err == nil
	}
	if silent(err) {
		m.current.Store(0)
	} else {
		m.current.Store(int32(builds.Current))
	}

	switch reason := fault.Reason(client.Reason(err)); {
	case errors.Is(err, ErrTokenRefused):
		return false, errors.Join(err, m.withdraw(ctx, builds))
	case reason == ErrHomeTooOld.Reason:
		m.tooOld.Store(new(time.Now()))
		return more, err
	case reason == follow.ErrNewEra.Reason, reason == follow.ErrHistoryLost.Reason, reason == eventlog.ErrBadCursor.Reason:
		m.Log.Warn("home has lost history; taking a new snapshot", "reason", reason)
		return m.startOver(ctx, builds)
	case err != nil || more:
		return more, err
	}
	m.refused.Store(false)
	if builds.Served != builds.Current {
		err := m.Model.Arrange(ctx, builds, projections.Builds{Served: builds.Current, Current: builds.Current})
		return err == nil, err
	}
	more, err = m.Model.Sweep(ctx)
	return more && err == nil, err
}

func (m *Mirror) startOver(ctx context.Context, from projections.Builds) (more bool, err error) {
	build := projections.NewBuild()
	m.current.Store(int32(build))
	err = m.Model.Arrange(ctx, from, projections.Builds{Served: from.Served, Current: build})
	return err == nil, err
}

// withdraw takes the copy from readers until it has caught up again. The roles are stored, so a restart does not undo it.
func (m *Mirror) withdraw(ctx context.Context, from projections.Builds) error {
	if !m.refused.Swap(true) {
		m.Log.Error("the site has stopped serving", "error", ErrTokenRefused)
	}
	if from.Served == 0 {
		return nil
	}
	return m.Model.Arrange(ctx, from, projections.Builds{Current: from.Current})
}

func fromHome(err error) error {
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.Unauthenticated, codes.PermissionDenied:
		return ErrTokenRefused.Because(err)
	default:
		return ErrHomeDown.Because(err)
	}
}

// silent reports whether a call failed with no answer from home, which gives a reason for each of its errors.
func silent(err error) bool { return errors.Is(err, ErrHomeDown) && client.Reason(err) == "" }
