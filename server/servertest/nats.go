package servertest

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/internal/testenv"
)

// NATS runs a broker that is outside every instance, and returns its URL.
func NATS(t testing.TB) string {
	t.Helper()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, MaxPayload: broker.MaxPayload, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true})
	testenv.OK(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	testenv.Equal(t, "the broker is ready", s.ReadyForConnections(patience), true)
	return s.ClientURL()
}
