package main

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/retry"
)

const retryPatience = 30 * time.Second

// switchedOff are the refusals that last until an operator ends them, so that waiting would only hide the message.
var switchedOff = []string{"SEARCH_OFF", "READ_ONLY"}

// retrying makes a call that is safe to repeat, again and again while the
// server is unavailable or asks for a slower pace.
func retrying[Request, Reply any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), req Request) (reply Reply, err error) {
	err = retry.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Second, Patience: retryPatience}.Do(ctx, func() error {
		reply, err = call(ctx, req)
		asked := client.RetryAfter(err)
		if (asked > 0 || status.Code(err) == codes.Unavailable) && !slices.Contains(switchedOff, client.Reason(err)) {
			return retry.After(asked, err)
		}
		return err
	})
	return reply, err
}
