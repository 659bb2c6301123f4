package testenv

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// Proxy relays loopback connections to a test server, and fails on demand.
type Proxy struct {
	listener net.Listener
	target   atomic.Pointer[string]
	relays   sync.WaitGroup

	loseCommit atomic.Bool
	resets     atomic.Bool
	lost       atomic.Int64
	delay      atomic.Int64
	shift      atomic.Int64
	width      *rate.Limiter

	mu  sync.Mutex
	up  context.Context //nolint:containedctx // It ends every open connection at a cut.
	cut context.CancelFunc
}

// NewProxy relays to the host and port of a test server until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := OpenProxy(t.Context(), target)
	OK(t, err)
	Close(t, p)
	return p
}

// OpenProxy is NewProxy for a caller that is not a test, and must close it.
func OpenProxy(ctx context.Context, target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, width: rate.NewLimiter(rate.Inf, burst)}
	p.Aim(target)
	p.Mend()
	p.relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.relays.Go(func() { p.relay(client) })
		}
	})
	return p, nil
}

// Close ends every connection.
func (p *Proxy) Close() error {
	defer p.relays.Wait()
	defer p.Cut()
	return p.listener.Close()
}

// InClear is the option of a MySQL URL that lets a proxy read and rewrite its statements.
const InClear = "tls=false"

// ProxiedMySQL returns the URL of a new database on the first test server, by way of a proxy.
func ProxiedMySQL(t testing.TB) (sqldb.URL, *Proxy) {
	t.Helper()
	u, err := url.Parse(MySQLText(t, MySQLVar))
	OK(t, err)
	p := NewProxy(t, u.Host)
	u.Host, u.RawQuery = p.Addr(), InClear
	return parse(t, u.String()), p
}

// Addr returns the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// LoseNextCommit lets the server run the next MySQL script that ends in COMMIT,
// and then ends the connection with no reply. It cannot see into TLS.
func (p *Proxy) LoseNextCommit() { p.loseCommit.Store(true) }

// LostCommits returns how many replies have been withheld.
func (p *Proxy) LostCommits() int { return int(p.lost.Load()) }

// Delay holds back whatever clients send for d.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// burst is the most bytes that a narrow link lets through at once.
const burst = 16 << 10

// Narrow lets all clients together send only so many bytes a second.
func (p *Proxy) Narrow(bytesPerSecond rate.Limit) { p.width.SetLimit(bytesPerSecond) }

// Aim sends new connections to another test server, as an address that moves does.
func (p *Proxy) Aim(target string) { p.target.Store(&target) }

// mysqlNow is how every statement reads MySQL's clock.
const mysqlNow = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"

// ShiftClock makes MySQL's clock seem to be off by d, of at most two hours, by
// rewriting the statements that read it. It cannot see into TLS.
func (p *Proxy) ShiftClock(d time.Duration) { p.shift.Store(d.Microseconds()) }

func (p *Proxy) rewriteClock(data []byte) {
	if shift := p.shift.Load(); shift != 0 {
		// A packet states its length, so the text must keep its own.
		shifted := fmt.Appendf(nil, "%-*s", len(mysqlNow), fmt.Sprintf("CAST(UNIX_TIMESTAMP(NOW(6))*1000000 AS SIGNED)%+d", shift))
		copy(data, bytes.ReplaceAll(data, []byte(mysqlNow), shifted))
	}
}

// Cut ends every connection, and every new one until Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Reset is Cut by a TCP reset, after which a client's first write fails.
func (p *Proxy) Reset() {
	p.resets.Store(true)
	p.Cut()
}

// Mend undoes Cut.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.up == nil || p.up.Err() != nil {
		p.up, p.cut = context.WithCancel(context.Background())
	}
}

func (p *Proxy) relay(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, end := context.WithCancel(p.up)
	p.mu.Unlock()
	defer end()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()

	var doomed atomic.Bool
	p.relays.Go(func() {
		defer end()
		pump(server, client, func(data []byte) bool {
			p.rewriteClock(data)
			if bytes.HasSuffix(data, []byte("COMMIT")) && p.loseCommit.CompareAndSwap(true, false) {
				// COM_QUIT: the server hangs up once it has run the whole script.
				doomed.Store(true)
				p.lost.Add(1)
				_, _ = server.Write(append(data, 1, 0, 0, 0, 1))
				return false
			}
			time.Sleep(time.Duration(p.delay.Load()))
			for piece := range slices.Chunk(data, burst) {
				if p.width.WaitN(ctx, len(piece)) != nil {
					return false
				}
			}
			return true
		})
	})
	p.relays.Go(func() {
		defer end()
		pump(client, server, func([]byte) bool { return !doomed.Load() })
	})
	<-ctx.Done()
	if tcp, ok := client.(*net.TCPConn); ok && p.resets.Load() {
		_ = tcp.SetLinger(0) // It fails only if the connection has ended already.
	}
}

// pump copies the chunks that pass, until either side fails.
func pump(to, from net.Conn, pass func([]byte) bool) {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err == nil && pass(buf[:n]) {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}
