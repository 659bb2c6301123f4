package site

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// round is one step's work on a build. Each page from home, which home bounds by bytes, is one commit.
type round struct {
	*Mirror
	at      projections.Checkpoint
	cursors cursors
}

// copy stores the next page of a snapshot.
func (r *round) copy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page, err := r.Home.GetSnapshot(ctx, &apiv1.GetSnapshotRequest{PageToken: r.cursors.archives, PageSize: pageSize, Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	if err != nil {
		return fromHome(err)
	}
	r.cursors.archives = page.GetNextPageToken()
	if r.cursors.archives == "" {
		r.cursors.archives, r.at.Filled = page.GetCursor(), idgen.MaxAID
	}
	return r.store(ctx, page.GetEvents())
}

// follow catches up with the archives, and then takes a page of counts. While one of home's shards
// is down, a read of either topic fails unless the other shards have news, so neither waits for the other.
func (r *round) follow(ctx context.Context) (more bool, err error) {
	asked := time.Now()
	more, behind := r.catchUp(ctx)
	switch {
	case behind == nil:
		r.at.Fresh = eventlog.TimeOf(asked)
	case silent(behind) || !errors.Is(behind, ErrHomeDown):
		return false, behind
	}
	counts, err := r.read(ctx, topicv1.CountsTopic, r.cursors.counts, pageSize)
	if err != nil {
		return more, cmp.Or(behind, err)
	}
	r.cursors.counts = counts.GetCursor()
	if err := r.store(ctx, counts.GetEvents()); err != nil {
		return false, err
	}
	return more || len(counts.GetEvents()) > pageSize/2, behind
}

// catchUp stores every change to an archive that home had when it was called.
// If it fails just after it has stored some, it reports that there may be more.
func (r *round) catchUp(ctx context.Context) (more bool, err error) {
	var end *apiv1.ListEventsResponse
	for {
		page, err := r.read(ctx, topicv1.PublicTopic, r.cursors.archives, pageSize)
		if err != nil {
			return false, err
		}
		r.cursors.archives = page.GetCursor()
		if len(page.GetEvents()) == 0 {
			return false, nil
		}
		if err := r.store(ctx, page.GetEvents()); err != nil {
			return false, err
		}
		// A busy home never gives an empty page.
		if end == nil {
			if end, err = r.read(ctx, topicv1.PublicTopic, "now", 1); err != nil {
				return true, err
			}
		}
		if done, err := reaches(r.cursors.archives, end.GetCursor()); done || err != nil {
			return false, err
		}
		r.backlog.Store(new(time.Now()))
	}
}

// read asks home for a page, and asks again if that times out. The first timeout is short, because a call that meets a
// shard which has just begun to hang stays stuck, whereas a later call passes over that shard. The second allows for a slow link.
func (r *round) read(ctx context.Context, topic topicv1.Topic, cursor string, limit int32) (*apiv1.ListEventsResponse, error) {
	attempt := func(timeout time.Duration) (*apiv1.ListEventsResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return r.Home.ListEvents(ctx, &apiv1.ListEventsRequest{Topic: string(topic), Cursor: cursor, PageSize: limit, Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	}
	page, err := attempt(firstTimeout)
	if status.Code(err) == codes.DeadlineExceeded {
		page, err = attempt(callTimeout)
	}
	return page, fromHome(err)
}
