package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// SpareAddress returns a free loopback address for a server that must be told its port. The port is below those that
// the system hands out by itself, so no other test's listener or connection takes it before the server has started.
func SpareAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	const first, count = 24000, 8000
	for range 100 {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", first+rand.IntN(count)))
		if err == nil {
			OK(t, listener.Close())
			return listener.Addr().(*net.TCPAddr)
		}
	}
	t.Fatal("found no free port")
	return nil
}
