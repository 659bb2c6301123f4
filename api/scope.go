package api

import (
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
)

// Scope is the part of the API that an instance serves.
type Scope uint8

// The scopes, each narrower than the one before.
const (
	Everything Scope = iota
	StoreOnly        // changes, and reads of one archive, which need no read model
	AdminOnly
)

var errNotServedHere = fault.New(fault.Unavailable, "NOT_SERVED_HERE", "this instance does not have the role api; call one that has")

func (scope Scope) covers(service string, lane laneName) bool {
	switch scope {
	case Everything:
		return true
	case StoreOnly:
		return lane != viewing && lane != reading || service == apiv1.ArchiveService_ServiceDesc.ServiceName
	default:
		return lane == operating
	}
}
