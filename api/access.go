package api

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Access says who may call a method. The zero value lets nobody.
type Access struct {
	Anyone bool // with or without a token
	Roles  []auth.Role
	Waits  bool // a long poll, whose context ends when the server starts to shut down
}

func only(roles ...auth.Role) Access { return Access{Roles: roles} }

// The usual rules. They let in any creator; the function owner then keeps each to their own archives.
var (
	anyone        = Access{Anyone: true}
	admins        = only(auth.Admin)
	staff         = only(auth.Reviewer, auth.Admin)
	owners        = only(auth.Creator, auth.Gateway)
	ownersOrAdmin = only(auth.Creator, auth.Gateway, auth.Admin)
	ownersOrStaff = only(auth.Creator, auth.Gateway, auth.Reviewer, auth.Admin)
)

// admit returns a context that carries the caller, if the rule lets them in.
func (s *Server) admit(ctx context.Context, rule Access) (context.Context, error) {
	caller, err := s.config.Verifier.VerifyAllowingShadow(ctx, bearerToken(ctx))
	switch {
	case rule.Anyone && err != nil:
		return ctx, nil
	case rule.Anyone:
		return auth.NewContext(ctx, caller), nil
	case err != nil:
		return nil, err
	}
	if !slices.Contains(rule.Roles, caller.Role) {
		return nil, fault.New(fault.Forbidden, "ROLE_NOT_ALLOWED", "this call is for the roles %v, and the token's is %s", rule.Roles, caller.Role)
	}
	if caller, err = caller.ActingAs(header(ctx, apiv1.MIDHeader)); err != nil {
		return nil, err
	}
	return auth.NewContext(ctx, caller), nil
}

// bearerToken returns the call's token, or "" if it has none.
func bearerToken(ctx context.Context) string {
	scheme, token, _ := strings.Cut(header(ctx, "authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// header joins repeated values as HTTP does, so that none is picked silently.
func header(ctx context.Context, name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",")
}

func caller(ctx context.Context) auth.Principal {
	principal, _ := auth.FromContext(ctx)
	return principal
}

// owner returns the only creator whose archives the caller may see, or zero for staff.
func owner(ctx context.Context) idgen.MID {
	switch principal := caller(ctx); {
	case principal.Staff():
		return 0
	case principal.MID > 0:
		return principal.MID
	default:
		return -1 // owns nothing
	}
}

var traceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// callOf describes the caller of a command. The request id and the archive say which
// request this is, and the body shows whether a retry is the same as its first try.
func callOf(ctx context.Context, requestID string, body proto.Message) command.Call {
	call := command.Call{Actor: eventlog.Actor(caller(ctx).Actor()), Origin: eventlog.OriginAPI, Owner: owner(ctx), RequestID: requestID, Body: body}
	if trace := header(ctx, "traceparent"); trace != "" && traceparent.MatchString(trace) {
		call.Trace = eventlog.Trace(trace)
	}
	return call
}
