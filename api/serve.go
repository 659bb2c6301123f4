package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// Serve serves on both listeners until ctx ends. Then it takes no new calls, and
// gives those under way the grace period to finish.
func (s *Server) Serve(ctx context.Context, httpListener, grpcListener net.Listener, grace time.Duration) error {
	httpListener, grpcListener = cappedListener{httpListener, s}, cappedListener{grpcListener, s}
	serveGRPC := func(l net.Listener) error {
		return ignore(s.grpc.Serve(meteredListener{l, &s.memory}), grpc.ErrServerStopped)
	}
	if site := s.config.Site; site != nil {
		// Only the HTTP server can pass a call on as it came.
		serveGRPC = s.serveHTTP
		defer site.forward(s.http)()
	}
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return serveGRPC(grpcListener) })
	serving.Go(func() error { return s.serveHTTP(httpListener) })
	<-ctx.Done()

	s.drain()
	s.health.Shutdown()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	context.AfterFunc(deadline, s.grpc.Stop)
	serving.Go(func() error {
		s.grpc.GracefulStop()
		return nil
	})
	if s.http.Shutdown(deadline) != nil {
		_ = s.http.Close() // Shutdown has closed the listener already.
	}
	s.grpcOverHTTP.Stop()
	return serving.Wait()
}

func (s *Server) serveHTTP(l net.Listener) error {
	if s.config.TLS != nil {
		return ignore(s.http.ServeTLS(l, "", ""), http.ErrServerClosed)
	}
	return ignore(s.http.Serve(l), http.ErrServerClosed)
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// cappedListener closes the TCP connections that find no free slot. netutil.LimitListener
// would leave them waiting, and let one client's idle connections shut everybody out.
type cappedListener struct {
	net.Listener
	server *Server
}

func (l cappedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		tcp, ok := conn.(*net.TCPConn)
		if !ok {
			return conn, err
		}
		var from party
		if client := parseHop(tcp.RemoteAddr().String()); !l.server.trusts(client) {
			from.client = networkOf(client)
		}
		if slot, err := l.server.connections.enter(from, false); err == nil {
			return &countedConn{TCPConn: tcp, leave: sync.OnceFunc(slot.leave)}, nil
		}
		_ = tcp.Close() // Nothing was read or written.
	}
}

type countedConn struct {
	*net.TCPConn // net/http needs its CloseWrite, to have a refusal read before the reset
	leave        func()
}

func (c *countedConn) Close() error {
	c.leave()
	return c.TCPConn.Close()
}
