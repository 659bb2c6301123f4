// Package site keeps a second site's C side from its home's public topics alone.
//
// The site takes a snapshot and then follows the feed. Documents and cursors
// commit together, so it goes on after a restart, with or without home. When
// home refuses a cursor, a new build is filled while the old one serves.
package site

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/public"
)

// Shards is how many checkpoints a site's build has: one, for all of home's shards.
const Shards = 1

const (
	pageSize    = 1000
	poll        = 200 * time.Millisecond
	retryPause  = time.Second
	callTimeout = 20 * time.Second
)

// The ways in which a site fails to follow its home.
var (
	ErrHomeDown = &fault.Error{
		Code: fault.Unavailable, Reason: "HOME_UNAVAILABLE", RetryAfter: retryPause,
		Message: "this site cannot reach its home, and serves only public reads; try again, with the same request id if it was a write",
	}
	ErrTokenRefused = fault.New(fault.Unavailable, "HOME_TOKEN_REFUSED", "home refuses --home-token; it must be a subscriber's, and not expired")
)

// Mirror keeps a model in step with home.
type Mirror struct {
	Home  apiv1.EventServiceClient
	Model *public.Model
	Log   *slog.Logger

	trouble atomic.Pointer[error] // what the last step failed with
}

// Following fails unless the site has a build for readers, and its last look at home succeeded.
func (m *Mirror) Following(ctx context.Context) error {
	if last := m.trouble.Load(); last != nil && *last != nil {
		return *last
	}
	return projections.Serving(ctx, m.Model)
}

// Run follows home until ctx ends.
func (m *Mirror) Run(ctx context.Context) error {
	for failing := false; ; {
		more, err := m.step(ctx)
		if ctx.Err() != nil {
			return nil
		}
		m.trouble.Store(&err)
		wait := poll
		switch {
		case err != nil:
			if wait = retryPause; !failing {
				m.Log.Error("cannot follow home, so the site grows stale; will keep trying", "error", err)
			}
		case failing:
			m.Log.Info("following home again")
		case more:
			wait = 0
		}
		failing = err != nil
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// step moves the current build on, and reports whether there is more to do at once.
func (m *Mirror) step(ctx context.Context) (more bool, err error) {
	builds, err := m.Model.Builds(ctx)
	if err != nil {
		return false, err
	} else if builds.Current == 0 {
		return true, m.startOver(ctx, builds)
	}
	r := round{Mirror: m}
	if r.at, err = projections.CheckpointOf(ctx, m.Model, 0); err != nil {
		return false, err
	}
	if r.place = placeOf(r.at); r.at.Full() {
		more, err = r.follow(ctx)
	} else {
		more, err = true, r.copy(ctx)
	}

	switch reason := fault.Reason(client.Reason(err)); {
	case reason == projections.ErrNewEra.Reason, reason == projections.ErrHistoryLost.Reason, reason == events.ErrBadCursor.Reason:
		m.Log.Warn("home has lost history; taking a new snapshot", "reason", reason)
		return true, m.startOver(ctx, builds)
	case err != nil || more:
		return more, err
	case builds.Served != builds.Current:
		return true, m.Model.Arrange(ctx, builds, projections.Builds{Served: builds.Current, Current: builds.Current})
	}
	return m.Model.Sweep(ctx)
}

func (m *Mirror) startOver(ctx context.Context, from projections.Builds) error {
	return m.Model.Arrange(ctx, from, projections.Builds{Served: from.Served, Current: projections.NewBuild()})
}

// round is one step's work on a build.
type round struct {
	*Mirror
	at    projections.Checkpoint
	place place
}

// copy stores the next page of a snapshot.
func (r *round) copy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page, err := r.Home.GetSnapshot(ctx, &apiv1.GetSnapshotRequest{PageToken: r.place.archives, PageSize: pageSize, Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	if err != nil {
		return fromHome(err)
	}
	if r.place.archives = page.GetNextPageToken(); r.place.archives == "" {
		r.place.archives, r.at.Filled = page.GetCursor(), idgen.MaxAID
	}
	return r.store(ctx, page.GetEvents())
}

// follow reads a page of counts, catches up with the archives, and only then
// stores the counts. So it has seen each of their archives open, and counts for
// one that is absent can be dropped: home sends them again if it reopens.
func (r *round) follow(ctx context.Context) (more bool, err error) {
	counts, err := r.read(ctx, topicv1.CountsTopic, r.place.counts, pageSize)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	if err := r.catchUp(ctx); err != nil {
		return false, err
	}
	r.place.counts, r.at.Fresh = counts.GetCursor(), events.TimeOf(asked)
	return len(counts.GetEvents()) > pageSize/2, r.store(ctx, counts.GetEvents())
}

// catchUp stores every change to an archive that home had when it was called.
func (r *round) catchUp(ctx context.Context) error {
	var end *apiv1.ListEventsResponse
	for {
		page, err := r.read(ctx, topicv1.PublicTopic, r.place.archives, pageSize)
		if err != nil {
			return err
		}
		if r.place.archives = page.GetCursor(); len(page.GetEvents()) == 0 {
			return nil
		}
		if err := r.store(ctx, page.GetEvents()); err != nil {
			return err
		}
		// A busy home never gives an empty page.
		if end == nil {
			if end, err = r.read(ctx, topicv1.PublicTopic, "now", 1); err != nil {
				return err
			}
		}
		if done, err := reaches(r.place.archives, end.GetCursor()); done || err != nil {
			return err
		}
	}
}

func (r *round) read(ctx context.Context, topic topicv1.Topic, cursor string, limit int32) (*apiv1.ListEventsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page, err := r.Home.ListEvents(ctx, &apiv1.ListEventsRequest{Topic: string(topic), Cursor: cursor, PageSize: limit, Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	return page, fromHome(err)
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
