package api

import (
	"context"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

// Lists returns the service of creators' lists.
func Lists(queries *query.Lists) Service {
	return Service{
		Desc:   &apiv1.ListService_ServiceDesc,
		Impl:   &lists{queries: queries},
		Routes: routes(apiv1.RegisterListServiceHandlerClient, apiv1.NewListServiceClient),
		Access: map[string]Access{"ListArchives": ownersOrStaff},
	}
}

type lists struct {
	apiv1.UnimplementedListServiceServer
	queries *query.Lists
}

var errNotYourList = fault.New(fault.Forbidden, "NOT_YOUR_LIST", "a creator can list only their own archives")

func (l *lists) ListArchives(ctx context.Context, req *apiv1.ListArchivesRequest) (*apiv1.ListArchivesResponse, error) {
	if mid := owner(ctx); mid != 0 && mid != idgen.MID(req.GetMid()) {
		return nil, errNotYourList
	}
	return l.queries.List(ctx, req)
}
