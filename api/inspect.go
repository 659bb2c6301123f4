package api

import (
	"context"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/migrations/inspect"
)

// Inspection returns the service through which a DBA looks into the shards.
func Inspection(inspector inspect.Inspector) Service {
	return Service{
		Desc:   &apiv1.InspectService_ServiceDesc,
		Impl:   &inspection{inspector: inspector},
		Routes: routes(apiv1.RegisterInspectServiceHandlerClient, apiv1.NewInspectServiceClient),
		Access: map[string]Access{"QueryShards": admins, "LocateArchive": admins, "ReadShardLog": admins},
	}
}

type inspection struct {
	apiv1.UnimplementedInspectServiceServer
	inspector inspect.Inspector
}

func (i *inspection) QueryShards(ctx context.Context, req *apiv1.QueryShardsRequest) (*apiv1.QueryShardsResponse, error) {
	return i.inspector.Query(ctx, req)
}

func (i *inspection) LocateArchive(ctx context.Context, req *apiv1.LocateArchiveRequest) (*apiv1.ArchiveLocation, error) {
	return i.inspector.Locate(ctx, req.GetId())
}

func (i *inspection) ReadShardLog(ctx context.Context, req *apiv1.ReadShardLogRequest) (*apiv1.ReadShardLogResponse, error) {
	return i.inspector.Log(ctx, req)
}
