package api

import (
	"context"
	"strings"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// anyStaff is all that a creator is told of a reviewer or an admin.
const anyStaff = "staff"

// actorFor names an actor as the caller may know them. Only staff are told who
// on the staff acted, or which worker: its name is often a person's or a host's.
func actorFor(ctx context.Context, actor eventlog.Actor) string {
	role, _, hasToken := strings.Cut(string(actor), ":") // The server's own work, such as "timer", has no token.
	switch {
	case caller(ctx).Staff(), !hasToken, auth.Role(role) == auth.Creator:
		return string(actor)
	case auth.Role(role) == auth.Worker:
		return role
	default:
		return anyStaff
	}
}
