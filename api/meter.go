package api

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"
)

// gRPC buffers a whole request before any interceptor sees it, with no limit on
// the time or on the total. So the gRPC port counts what each connection sends
// while it has requests unfinished, and times its calls itself: with one timer for
// the connection, since timers and contexts for each would be a tenth of a cached read.

const (
	// callOverhead is about what a call holds while it waits for its request.
	callOverhead = 8 << 10
	// A connection that holds less than this is not closed when the budget is spent.
	modestConn = 1 << 20
	// sweepEvery is how late a call may be cut short.
	sweepEvery = 250 * time.Millisecond
)

type meteredListener struct {
	net.Listener
	memory *requestBudget
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &meteredConn{Conn: conn, memory: l.memory, calls: map[*meteredCall]struct{}{}}, nil
}

type meteredConn struct {
	net.Conn
	memory *requestBudget

	mu         sync.Mutex
	calls      map[*meteredCall]struct{}
	sweeping   bool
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.count(0, int64(n)) {
		return 0, errOverloaded
	}
	return n, err
}

// count needs the lock.
func (c *meteredConn) count(requests, bytes int64) (ok bool) {
	before := c.held
	c.unfinished += requests
	c.held = min(max(c.held+bytes, 0), c.unfinished*(MaxBody+callOverhead))
	return c.memory.add(c.held-before) || c.held < modestConn
}

// sweep cuts short the calls that are overdue, and forgets those that gRPC ended without a handler.
func (c *meteredConn) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for a := range c.calls {
		if now.After(a.due) {
			a.cancel(errCutShort)
		}
		if a.ctx.Err() != nil {
			a.stopCounting(0)
			delete(c.calls, a)
		}
	}
	if c.sweeping = len(c.calls) > 0; c.sweeping {
		time.AfterFunc(sweepEvery, c.sweep)
	}
}

// meteredCall is a call on the gRPC port. Its methods do nothing for nil, which is any other call.
type meteredCall struct {
	conn   *meteredConn
	ctx    context.Context //nolint:containedctx // The sweep asks whether it has ended.
	cancel context.CancelCauseFunc

	due       time.Time // of its request, and then of its reply
	uncounted bool
}

type meteredCallKey struct{}

func meteredCallOf(ctx context.Context) *meteredCall {
	a, _ := ctx.Value(meteredCallKey{}).(*meteredCall)
	return a
}

// meterCall runs when a call's headers come, before anything is spent on it.
func (s *Server) meterCall(ctx context.Context, info *tap.Info) (context.Context, error) {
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
	c := address.conn
	a := &meteredCall{conn: c, due: time.Now().Add(s.bodyTimeout)}
	a.ctx, a.cancel = context.WithCancelCause(context.WithValue(ctx, meteredCallKey{}, a)) //nolint:fatcontext // gRPC ends its parent.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[a] = struct{}{}
	c.count(1, callOverhead)
	if !c.sweeping {
		c.sweeping = true
		time.AfterFunc(sweepEvery, c.sweep)
	}
	return a.ctx, nil
}

// arrived ends the wait for the request, and starts that for the reply.
func (a *meteredCall) arrived(size int) {
	if a == nil {
		return
	}
	due := time.Now().Add(callTimeout)
	a.conn.mu.Lock()
	defer a.conn.mu.Unlock()
	a.stopCounting(size)
	a.due = due
}

// forget stops counting and timing the call.
func (a *meteredCall) forget() {
	if a == nil {
		return
	}
	a.conn.mu.Lock()
	defer a.conn.mu.Unlock()
	a.stopCounting(0)
	delete(a.conn.calls, a)
}

// stopCounting takes the request out of its connection's count. It needs the connection's lock.
func (a *meteredCall) stopCounting(size int) {
	if !a.uncounted {
		a.uncounted = true
		// Headers and framing were counted too.
		a.conn.count(-1, -int64(callOverhead+size+size/256+1024))
	}
}
