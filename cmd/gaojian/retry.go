package main

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
)

const retryPatience = 30 * time.Second

// switchedOff are the refusals that last until an operator ends them, so that waiting would only hide the message.
var switchedOff = []string{"SEARCH_OFF", "READ_ONLY"}

// retrying makes a call that is safe to repeat, again and again while the
// server is unavailable or asks for a slower pace.
func retrying[Request, Reply any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), req Request) (Reply, error) {
	waits := &askedBackOff{BackOff: backoff.NewExponentialBackOff()}
	return backoff.Retry(ctx, func() (Reply, error) {
		reply, err := call(ctx, req)
		waits.asked = client.RetryAfter(err)
		if passing := waits.asked > 0 || status.Code(err) == codes.Unavailable; err != nil && (!passing || slices.Contains(switchedOff, client.Reason(err))) {
			err = backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(retryPatience))
}

// askedBackOff waits at least as long as the server has asked.
type askedBackOff struct {
	backoff.BackOff
	asked time.Duration
}

func (b *askedBackOff) NextBackOff() time.Duration { return max(b.asked, b.BackOff.NextBackOff()) }
