package api

import (
	"context"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/query"
)

// Public returns the viewers' service.
func Public(viewers *query.Viewers) Service {
	return Service{
		Desc:   &apiv1.PublicService_ServiceDesc,
		Impl:   &public{viewers: viewers},
		Routes: routes(apiv1.RegisterPublicServiceHandlerClient, apiv1.NewPublicServiceClient),
		Access: map[string]Access{"GetPublicArchive": anyone, "BatchGetPublicArchives": anyone},
	}
}

type public struct {
	apiv1.UnimplementedPublicServiceServer
	viewers *query.Viewers
}

func (p *public) GetPublicArchive(ctx context.Context, req *apiv1.GetPublicArchiveRequest) (*apiv1.PublicArchive, error) {
	p.reportAge(ctx)
	return p.viewers.Get(ctx, req.GetId())
}

func (p *public) BatchGetPublicArchives(ctx context.Context, req *apiv1.BatchGetPublicArchivesRequest) (*apiv1.BatchGetPublicArchivesResponse, error) {
	p.reportAge(ctx)
	return p.viewers.BatchGet(ctx, req.GetIds())
}

func (p *public) reportAge(ctx context.Context) {
	if age := p.viewers.Staleness(); age > 0 {
		// It fails only once the call is over.
		_ = grpc.SetHeader(ctx, metadata.Pairs(apiv1.StaleHeader, strconv.Itoa(int(age.Seconds()))))
	}
}
