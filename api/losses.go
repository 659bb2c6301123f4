package api

import (
	"context"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

const (
	maxLossPage    = 1000
	lossPageFormat = "%d-%d-%d-%s"
)

// Losses returns the service that lists what restores and failovers have lost.
func Losses(ctl *control.Control) Service {
	return Service{
		Desc:   &apiv1.LossService_ServiceDesc,
		Impl:   &losses{control: ctl},
		Routes: routes(apiv1.RegisterLossServiceHandlerClient, apiv1.NewLossServiceClient),
		Access: map[string]Access{"ListLostChanges": admins},
	}
}

type losses struct {
	apiv1.UnimplementedLossServiceServer
	control *control.Control
}

func (l *losses) ListLostChanges(ctx context.Context, req *apiv1.ListLostChangesRequest) (*apiv1.ListLostChangesResponse, error) {
	return ListLostChanges(ctx, l.control, req)
}

// ListLostChanges answers that call from a control database, with or without a server.
func ListLostChanges(ctx context.Context, ctl *control.Control, req *apiv1.ListLostChangesRequest) (*apiv1.ListLostChangesResponse, error) {
	var (
		bad   fault.Fields
		after control.LostChange
	)
	size := query.PageSize(&bad, req.GetPageSize(), maxLossPage, maxLossPage)
	if token := req.GetPageToken(); token != "" {
		if _, err := fmt.Sscanf(token, lossPageFormat, &after.Shard, &after.Era, &after.AID, &after.Witness); err != nil {
			bad.Add("page_token", damagedToken)
		}
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	changes, err := ctl.LostChanges(ctx, eventlog.Era(req.GetEra()), after, size+1)
	if err != nil {
		return nil, err
	}
	resp := new(apiv1.ListLostChangesResponse)
	if len(changes) > size {
		last := changes[size-1]
		changes, resp.NextPageToken = changes[:size], fmt.Sprintf(lossPageFormat, last.Shard, last.Era, int64(last.AID), last.Witness)
	}
	for _, c := range changes {
		resp.Changes = append(resp.Changes, &apiv1.LostChange{
			Shard: int32(c.Shard), Era: int64(c.Era), Aid: int64(c.AID), Bvid: c.AID.BVID(), Witness: string(c.Witness), Seen: c.Seen, Remedy: c.Remedy,
		})
	}
	return resp, nil
}
