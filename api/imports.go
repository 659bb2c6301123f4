package api

import (
	"context"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

// Imports returns the service that loads archives from elsewhere, and gives them in the same form.
func Imports(commands *command.Service, stored *query.Archives) Service {
	return Service{
		Desc:   &apiv1.ImportService_ServiceDesc,
		Impl:   &imports{commands: commands, stored: stored},
		Routes: routes(apiv1.RegisterImportServiceHandlerClient, apiv1.NewImportServiceClient),
		Access: map[string]Access{"ImportArchives": admins, "ExportArchives": ownersOrStaff},
	}
}

type imports struct {
	apiv1.UnimplementedImportServiceServer
	commands *command.Service
	stored   *query.Archives
}

func (i *imports) ImportArchives(ctx context.Context, req *apiv1.ImportArchivesRequest) (*apiv1.ImportArchivesResponse, error) {
	call := callOf(ctx, "", nil)
	call.Origin, call.DryRun = eventlog.OriginImport, req.GetDryRun()
	results, cursor, err := ingest.Load(ctx, i.commands, call, req.GetRows())
	if err != nil {
		return nil, err
	}
	return &apiv1.ImportArchivesResponse{Results: results, ConsistencyToken: cursor.String()}, nil
}

func (i *imports) ExportArchives(ctx context.Context, req *apiv1.ExportArchivesRequest) (*apiv1.ExportArchivesResponse, error) {
	if len(req.GetAids()) > query.MaxPageSize {
		return nil, fault.BadField("aids", "has %d aids; the most is %d", len(req.GetAids()), query.MaxPageSize)
	}
	aids := make([]idgen.AID, len(req.GetAids()))
	for n, aid := range req.GetAids() {
		aids[n] = idgen.AID(aid)
		if !aids[n].Valid() {
			return nil, fault.BadField("aids", "must each be from 1 to %d", idgen.MaxAID)
		}
	}
	rows, remaining, err := i.stored.Export(ctx, owner(ctx), aids)
	if err != nil {
		return nil, err
	}
	return &apiv1.ExportArchivesResponse{Rows: rows, RemainingAids: req.GetAids()[len(aids)-len(remaining):]}, nil
}
