package api_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAClientMayPingAsOftenAsItCanUntilItHasBeenIdleForLong(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server, err := api.NewServer(t.Context(), api.Config{Log: testenv.Logger(t), Metrics: prometheus.NewRegistry()})
		testenv.OK(t, err)
		listener := bufconn.Listen(1 << 16)
		var serving errgroup.Group
		serving.Go(func() error { return server.Serve(t.Context(), bufconn.Listen(1), listener, time.Second) })
		t.Cleanup(func() { testenv.OK(t, serving.Wait()) })

		conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}))
		testenv.OK(t, err)
		testenv.Close(t, conn)
		conn.Connect()
		time.Sleep(100 * time.Second)
		testenv.Equal(t, "the connection after nine pings", conn.GetState(), connectivity.Ready)
		time.Sleep(time.Minute)
		testenv.Equal(t, "the connection after two minutes without a call", conn.GetState(), connectivity.Idle)
	})
}
