package uploads

import (
	"context"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

// gate is a load balancer that lets only so many bytes through to its first server. It holds
// back the rest, so an upload stands still midway for as long as a test needs.
type gate struct {
	net.Listener
	allowed int64
	sent    atomic.Int64 // to either server
	upload  atomic.Pointer[string]

	next     string // the second server
	switched chan struct{}
}

var patchLine = regexp.MustCompile(`PATCH (/v1/uploads/\w+) `)

func newGate(t *testing.T, first string, allowed int64) *gate {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.OK(t, err)
	g := &gate{Listener: listener, allowed: allowed, switched: make(chan struct{})}
	var relays sync.WaitGroup
	t.Cleanup(relays.Wait)
	testenv.Close(t, listener)
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { g.relay(t.Context(), client, first) })
		}
	})
	return g
}

func (g *gate) url() string { return "http://" + g.Addr().String() }

// switchTo drops what has been held back, and sends new connections to a server, with no limit.
func (g *gate) switchTo(address string) {
	g.next = address
	g.sent.Store(0)
	close(g.switched)
}

func (g *gate) relay(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	limited := true
	select {
	case <-g.switched:
		target, limited = g.next, false
	default:
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	var replies sync.WaitGroup
	defer replies.Wait()
	defer server.Close()
	replies.Go(func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})
	for buffer := make([]byte, 32<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if match := patchLine.FindSubmatch(buffer[:n]); match != nil {
			g.upload.Store(new(string(match[1])))
		}
		if g.sent.Add(int64(n)) > g.allowed && limited {
			select {
			case <-g.switched:
			case <-ctx.Done():
			}
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}
