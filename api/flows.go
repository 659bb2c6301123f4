package api

import (
	"context"
	"log/slog"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

// Flows returns the service by which admins change the production flows.
func Flows(commands *command.Service, log *slog.Logger) Service {
	return Service{
		Desc:   &apiv1.FlowService_ServiceDesc,
		Impl:   &flows{commands: commands, log: log},
		Routes: routes(apiv1.RegisterFlowServiceHandlerClient, apiv1.NewFlowServiceClient),
		Access: map[string]Access{"GetFlows": admins, "SetFlows": admins},
	}
}

type flows struct {
	apiv1.UnimplementedFlowServiceServer
	commands *command.Service
	log      *slog.Logger
}

func (f *flows) GetFlows(ctx context.Context, _ *apiv1.GetFlowsRequest) (*apiv1.Flows, error) {
	text, err := f.commands.StoredFlows(ctx)
	return &apiv1.Flows{Yaml: string(text)}, err
}

func (f *flows) SetFlows(ctx context.Context, req *apiv1.SetFlowsRequest) (*apiv1.Flows, error) {
	if req.GetClear() != (req.GetYaml() == "") {
		return nil, fault.BadField("yaml", "must hold the flows, or be empty with clear to remove them all")
	}
	if err := f.commands.SetFlows(ctx, control.Flows(req.GetYaml())); err != nil {
		return nil, err
	}
	f.log.Warn("the flows were changed", "by", caller(ctx).Actor())
	return f.GetFlows(ctx, nil)
}
