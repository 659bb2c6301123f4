package api

import (
	"cmp"
	"context"
	"strconv"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

func (a *archives) GetArchive(ctx context.Context, req *apiv1.GetArchiveRequest) (*apiv1.Archive, error) {
	aid, err := idgen.Parse(req.GetId())
	if err != nil {
		return nil, err
	}
	var (
		found  archive.Archive
		counts archive.Counts
	)
	if version := eventlog.Version(req.GetVersion()); version == 0 {
		found, counts, err = a.stored.Get(ctx, owner(ctx), aid)
	} else {
		found, counts, err = a.stored.GetAt(ctx, owner(ctx), aid, version)
	}
	if err != nil {
		return nil, err
	}
	if !req.GetLive() {
		return found.OwnerView(counts), nil
	}
	if !found.Live().Exists() {
		return nil, errNeverApproved
	}
	found.Content = cmp.Or(found.LiveContent, found.Content)
	live := found.OwnerView(counts)
	live.Revision = live.GetLiveRevision()
	return live, nil
}

var errNeverApproved = fault.New(fault.Precondition, "NO_LIVE_REVISION", "no revision of the archive is live; leave out live")

func (a *archives) ListHistory(ctx context.Context, req *apiv1.ListHistoryRequest) (*apiv1.ListHistoryResponse, error) {
	aid, err := idgen.Parse(req.GetId())
	if err != nil {
		return nil, err
	}
	var bad fault.Fields
	size := query.PageSize(&bad, req.GetPageSize(), query.MaxPageSize, query.MaxPageSize)
	after, skip := numberToken(&bad, req.GetPageToken()), query.Skip(&bad, req.GetSkip())
	if err := bad.Err(); err != nil {
		return nil, err
	}

	history, err := a.stored.History(ctx, owner(ctx), aid, eventlog.Version(after), skip, size+1)
	if err != nil {
		return nil, err
	}
	resp := new(apiv1.ListHistoryResponse)
	if req.GetWithTotal() {
		if resp.TotalSize, err = a.stored.CountHistory(ctx, aid); err != nil {
			return nil, err
		}
	}
	if len(history) > size {
		history, resp.NextPageToken = history[:size], strconv.FormatInt(int64(history[size-1].Version), 10)
	}
	for _, h := range history {
		resp.Events = append(resp.Events, &apiv1.HistoryEvent{
			Version:       int64(h.Version),
			Type:          h.Type,
			Time:          h.Time.Proto(),
			Actor:         actorFor(ctx, h.Actor),
			Revision:      h.After.Working().Number,
			State:         h.After.Status(),
			ChangedFields: h.Fields,
			Reason:        h.Reason,
		})
	}
	return resp, nil
}

const damagedToken = "is damaged; start again without it"

// numberToken reads a page token that is a number, or zero for none.
func numberToken(bad *fault.Fields, token string) int64 {
	number, err := strconv.ParseInt(cmp.Or(token, "0"), 10, 64)
	if err != nil || number < 0 {
		bad.Add("page_token", damagedToken)
	}
	return number
}
