package servertest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestAProcessCanBePausedKilledAndRestarted(t *testing.T) {
	p := servertest.Spawn(t, testenv.SQLite(t), "--shards=2")
	check := func(ctx context.Context) codes.Code {
		_, err := grpc_health_v1.NewHealthClient(p.Conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
		return status.Code(err)
	}

	p.Pause()
	testenv.Eventually(t, func() error { // Its threads stop a moment after the signal is sent.
		briefly, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if code := check(briefly); code != codes.DeadlineExceeded {
			return fmt.Errorf("a paused server answers %v", code)
		}
		return nil
	})
	p.Resume()
	testenv.Equal(t, "a resumed server's answer", check(t.Context()), codes.OK)
	p.Kill()
	testenv.Equal(t, "a killed server's answer", check(t.Context()), codes.Unavailable)

	p.Restart()
	p.CLI("verify")
	testenv.Equal(t, "/readyz", p.REST("", "GET /readyz", "").Status, http.StatusOK)
	testenv.Equal(t, "the exit status", p.Stop(), 0)
	testenv.Equal(t, "verify's exit status with no server", p.TryCLI("verify").Status, 1)
}
