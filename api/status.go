package api

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/internal/fault"
)

const errorDomain = "gaojian"

var statusCodes = map[fault.Code]codes.Code{
	fault.Internal:        codes.Internal,
	fault.Invalid:         codes.InvalidArgument,
	fault.Unauthenticated: codes.Unauthenticated,
	fault.Forbidden:       codes.PermissionDenied,
	fault.NotFound:        codes.NotFound,
	fault.Conflict:        codes.Aborted,
	fault.Precondition:    codes.FailedPrecondition,
	fault.TooLarge:        codes.ResourceExhausted,
	fault.RateLimited:     codes.ResourceExhausted,
	fault.Unavailable:     codes.Unavailable,
}

var errCutShort = fault.New(fault.Unavailable, "CUT_SHORT",
	"the call took too long, or the server is shutting down; try again, with the same request id if it was a write")

// faultOf is fault.From for a call whose caller is still waiting: a context that ended was ours.
func faultOf(err error) *fault.Error {
	f := fault.From(err)
	if f.Code == fault.Internal && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) {
		return errCutShort
	}
	return f
}

// statusOf returns what a caller is told of err: its code, reason and safe message, never its cause.
func statusOf(err error) *status.Status {
	f := faultOf(err)
	details := []protoadapt.MessageV1{&errdetails.ErrorInfo{Reason: string(f.Reason), Domain: errorDomain}}
	if len(f.Fields) > 0 {
		bad := new(errdetails.BadRequest)
		for _, field := range f.Fields {
			bad.FieldViolations = append(bad.FieldViolations, &errdetails.BadRequest_FieldViolation{Field: field.Name, Description: field.Problem})
		}
		details = append(details, bad)
	}
	if f.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(f.RetryAfter)})
	}
	plain := status.New(statusCodes[f.Code], f.Message)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed
	}
	return plain
}
