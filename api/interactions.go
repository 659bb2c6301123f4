package api

import (
	"context"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Interactions returns the service that takes in views, likes and the rest.
func Interactions(recorder *counts.Service) Service {
	return Service{
		Desc:   &apiv1.InteractionService_ServiceDesc,
		Impl:   &interactions{counts: recorder},
		Routes: routes(apiv1.RegisterInteractionServiceHandlerClient, apiv1.NewInteractionServiceClient),
		Access: map[string]Access{"RecordInteractions": only(auth.Service)},
	}
}

type interactions struct {
	apiv1.UnimplementedInteractionServiceServer
	counts *counts.Service
}

func (i *interactions) RecordInteractions(ctx context.Context, req *apiv1.RecordInteractionsRequest) (*apiv1.RecordInteractionsResponse, error) {
	if err := i.counts.Record(ctx, eventlog.Actor(caller(ctx).Actor()), req); err != nil {
		return nil, err
	}
	return new(apiv1.RecordInteractionsResponse), nil
}
