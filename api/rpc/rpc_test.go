package rpc

import (
	"context"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAnOutageIsRetriedAndASwitchIsNot(t *testing.T) {
	t.Parallel()
	for reason, want := range map[string]int{"SHARD_DOWN": 2, "SEARCH_OFF": 1, "READ_ONLY": 1} {
		refusal, err := status.New(codes.Unavailable, "not now").WithDetails(&errdetails.ErrorInfo{Reason: reason})
		testenv.OK(t, err)
		calls := 0
		_, err = Retrying(func(context.Context, int, ...grpc.CallOption) (int, error) {
			if calls++; calls == 1 {
				return 0, refusal.Err()
			}
			return 0, nil
		})(t.Context(), 0)
		testenv.Equal(t, "the calls after "+reason, calls, want)
		testenv.Equal(t, "it failed", err != nil, want == 1)
	}
}
