package api

import (
	"context"
	"fmt"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/events/broker"
)

var brokerRights = map[auth.Role]broker.Right{
	auth.Service:    broker.SendInteractions,
	auth.Subscriber: broker.ReadAsOwnGroups,
	auth.Admin:      broker.ReadAsAnyGroup,
}

// BrokerCallers lets the holders of the API's tokens into the embedded broker.
func BrokerCallers(verifier *auth.Verifier) broker.Identify {
	return func(ctx context.Context, token string) (broker.Caller, error) {
		p, err := verifier.Verify(ctx, token)
		if err != nil {
			return broker.Caller{}, err
		}
		right, found := brokerRights[p.Role]
		if !found {
			return broker.Caller{}, fmt.Errorf("the role %s has no use of the broker", p.Role)
		}
		return broker.Caller{Right: right, Subject: p.Subject, Actor: p.Actor(), Topics: p.Topics, Expires: p.Expires}, nil
	}
}
