package api

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

// Backend is the services of one store.
type Backend struct {
	Services []Service
	Switches *control.Switches
}

// Shadow is a second store, which takes the calls of shadow tokens.
type Shadow interface {
	// Use opens the store if need be, and keeps it open during a call, whose context ends if it must close.
	Use(ctx context.Context, call func(context.Context, Backend) error) error
	Queues(ctx context.Context) ([]*apiv1.ShadowQueue, error)
	Clear(ctx context.Context) error
}

var (
	errNotInShadow = fault.New(fault.Precondition, "NOT_IN_SHADOW", "the shadow store does not have this call")
	errRealToken   = fault.New(fault.Precondition, "NOT_A_SHADOW_TOKEN", "this needs a shadow token; `gaojian token --role admin --shadow` makes one")
)

// diverted reports whether a call belongs to the shadow store, and so must not reach the real one's services.
func diverted(ctx context.Context, m *method) bool {
	return m != nil && caller(ctx).Shadow && m.service != apiv1.ShadowService_ServiceDesc.ServiceName
}

// inShadow runs a call on the shadow store's implementation of its service.
func (s *Server) inShadow(ctx context.Context, m *method, req any, call func(ctx context.Context, impl any) error) error {
	if s.config.Shadow == nil {
		return errNotInShadow
	}
	return s.config.Shadow.Use(ctx, func(ctx context.Context, shadow Backend) error {
		if err := switchedOff(shadow.Switches, req); err != nil {
			return err
		}
		for _, service := range shadow.Services {
			if service.Desc.ServiceName == m.service {
				return call(ctx, service.Impl)
			}
		}
		return errNotInShadow
	})
}

// Shadows returns the service that load tests use.
func Shadows(shadow Shadow, keyring *auth.Keyring) Service {
	return Service{
		Desc:   &apiv1.ShadowService_ServiceDesc,
		Impl:   &shadows{shadow: shadow, keyring: keyring},
		Routes: routes(apiv1.RegisterShadowServiceHandlerClient, apiv1.NewShadowServiceClient),
		Access: map[string]Access{"IssueShadowTokens": admins, "GetShadowQueues": admins, "ClearShadow": admins},
	}
}

type shadows struct {
	apiv1.UnimplementedShadowServiceServer
	shadow  Shadow
	keyring *auth.Keyring
}

func (s *shadows) IssueShadowTokens(ctx context.Context, req *apiv1.IssueShadowTokensRequest) (_ *apiv1.ShadowTokens, err error) {
	if !caller(ctx).Shadow {
		return nil, errRealToken
	}
	ttl := min(req.GetTtl().AsDuration(), time.Until(caller(ctx).Expires))
	tokens := new(apiv1.ShadowTokens)
	for role, token := range map[auth.Role]*string{auth.Gateway: &tokens.Gateway, auth.Service: &tokens.Service} {
		if *token, err = s.keyring.Issue(auth.Principal{Role: role, Subject: "load", Channel: "load", Shadow: true}, ttl); err != nil {
			return nil, err
		}
	}
	return tokens, nil
}

func (s *shadows) GetShadowQueues(ctx context.Context, _ *apiv1.GetShadowQueuesRequest) (*apiv1.ShadowQueues, error) {
	if !caller(ctx).Shadow {
		return nil, errRealToken
	}
	queues, err := s.shadow.Queues(ctx)
	return &apiv1.ShadowQueues{Queues: queues}, err
}

func (s *shadows) ClearShadow(ctx context.Context, _ *apiv1.ClearShadowRequest) (*apiv1.ClearShadowResponse, error) {
	if !caller(ctx).Shadow {
		return nil, errRealToken
	}
	return new(apiv1.ClearShadowResponse), s.shadow.Clear(ctx)
}
