package api

import (
	"context"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/migrations/verify"
)

// Verification returns the service that checks the store against its read models.
func Verification(verifier *verify.Verifier) Service {
	return Service{
		Desc:   &apiv1.VerifyService_ServiceDesc,
		Impl:   &verification{verifier: verifier},
		Routes: routes(apiv1.RegisterVerifyServiceHandlerClient, apiv1.NewVerifyServiceClient),
		Access: map[string]Access{"Verify": admins},
	}
}

type verification struct {
	apiv1.UnimplementedVerifyServiceServer
	verifier *verify.Verifier
}

func (v *verification) Verify(ctx context.Context, req *apiv1.VerifyRequest) (*apiv1.VerifyResponse, error) {
	return v.verifier.Page(ctx, req)
}
