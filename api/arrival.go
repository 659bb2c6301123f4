package api

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"
)

// gRPC buffers a whole request before any interceptor sees it, with no limit on
// the time or on the total. So the gRPC port counts what each connection sends
// while it has requests unfinished, and times those requests itself.

const (
	// callOverhead is about what a call holds while it waits for its request.
	callOverhead = 8 << 10
	// A connection that holds less than this is not to blame for a spent budget.
	modestConn = 1 << 20
)

type meteredListener struct {
	net.Listener
	memory *budget
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &meteredConn{Conn: conn, memory: l.memory}, nil
}

type meteredConn struct {
	net.Conn
	memory *budget

	mu         sync.Mutex
	unfinished int64 // requests
	held       int64 // bytes that may be theirs
}

// meteredAddr leads from a call's peer back to its connection.
type meteredAddr struct {
	*net.TCPAddr
	conn *meteredConn
}

func (c *meteredConn) RemoteAddr() net.Addr {
	if tcp, ok := c.Conn.RemoteAddr().(*net.TCPAddr); ok {
		return meteredAddr{TCPAddr: tcp, conn: c}
	}
	return c.Conn.RemoteAddr()
}

// Read fails, which ends the connection, if it is among those that have spent the budget.
func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.count(0, int64(n)) {
		return 0, errOverloaded
	}
	return n, err
}

func (c *meteredConn) count(requests, bytes int64) (ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.held
	c.unfinished += requests
	c.held = min(max(c.held+bytes, 0), c.unfinished*(MaxBody+callOverhead))
	return c.memory.add(c.held-before) || c.held < modestConn
}

// arrival is a call on the gRPC port whose request has yet to come whole.
type arrival struct {
	conn   *meteredConn
	late   *time.Timer
	forget func() bool // spares a call that ends well a goroutine
	ended  atomic.Bool
}

type arrivalKey struct{}

// expect runs when a call's headers come, before anything is spent on it.
func (s *Server) expect(ctx context.Context, info *tap.Info) (context.Context, error) {
	m := s.methods[info.FullMethodName]
	if m != nil && m.lane.full() {
		m.lane.shed.Inc()
		m.unavailable.Inc()
		return ctx, overloaded.Err()
	}
	from, _ := peer.FromContext(ctx)
	if from == nil || m != nil && m.uploads {
		return ctx, nil
	}
	address, ok := from.Addr.(meteredAddr)
	if !ok {
		return ctx, nil
	}
	a := &arrival{conn: address.conn}
	a.conn.count(1, callOverhead)
	ctx, cancel := context.WithCancel(context.WithValue(ctx, arrivalKey{}, a))
	a.late = time.AfterFunc(s.bodyTimeout, cancel)
	a.forget = context.AfterFunc(ctx, func() { a.end(0) })
	return ctx, nil
}

// arrived ends the wait for a request, and returns its size if it came by the gRPC port.
func arrived(ctx context.Context, req any) (size int) {
	a, expected := ctx.Value(arrivalKey{}).(*arrival)
	if message, ok := req.(proto.Message); ok && expected {
		size = proto.Size(message)
		a.forget()
		a.end(size)
	}
	return size
}

func (a *arrival) end(size int) {
	if a.ended.CompareAndSwap(false, true) {
		a.late.Stop()
		// Headers and framing were counted too.
		a.conn.count(-1, -int64(callOverhead+size+size/256+1024))
	}
}
