package api

import (
	"context"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/ingest"
	"github.com/gaojian/gaojian/events"
)

// Imports returns the service that loads archives from elsewhere.
func Imports(commands *command.Service) Service {
	return Service{
		Desc:   &apiv1.ImportService_ServiceDesc,
		Impl:   &imports{commands: commands},
		Routes: routes(apiv1.RegisterImportServiceHandlerClient, apiv1.NewImportServiceClient),
		Access: map[string]Access{"ImportArchives": admins},
	}
}

type imports struct {
	apiv1.UnimplementedImportServiceServer
	commands *command.Service
}

func (i *imports) ImportArchives(ctx context.Context, req *apiv1.ImportArchivesRequest) (*apiv1.ImportArchivesResponse, error) {
	call := callOf(ctx, "", nil)
	call.Origin, call.DryRun = events.OriginImport, req.GetDryRun()
	results, cursor, err := ingest.Load(ctx, i.commands, call, req.GetRows())
	if err != nil {
		return nil, err
	}
	return &apiv1.ImportArchivesResponse{Results: results, ConsistencyToken: cursor.String()}, nil
}
