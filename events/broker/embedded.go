package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	syncInterval = 2 * time.Second
	// maxStore is no limit. JetStream's own would be a share of what was free at its start, for as long as it runs.
	maxStore = 1 << 60
)

// embed runs a NATS server in this process until ctx ends, or it must be started again.
func (b *Broker) embed(ctx context.Context) error {
	if err := os.MkdirAll(b.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(b.Dir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("another process is using %s", b.Dir)
	}
	defer lock.Close()
	if err := b.probeDisk(); err != nil {
		return err
	}

	listen, err := net.ResolveTCPAddr("tcp", b.Listen)
	if err != nil {
		return err
	}
	access := &authenticator{broker: b, secret: rand.Text(), open: make(chan struct{})}
	options := &server.Options{
		Port: listen.Port, DontListen: b.Listen == "", NoSigs: true, MaxPayload: MaxPayload, MaxControlLine: 16 << 10, // a token is on the first line
		JetStream: true, StoreDir: b.Dir, JetStreamMaxStore: maxStore, SyncInterval: syncInterval, DisableJetStreamBanner: true,
		CustomClientAuthentication: access, TLSConfig: b.TLS.Clone(), TLSTimeout: callTimeout.Seconds(), AuthTimeout: callTimeout.Seconds(),
	}
	if listen.Port == 0 {
		options.Port = cmp.Or(b.port, server.RANDOM_PORT)
	}
	if listen.IP != nil {
		options.Host = listen.IP.String()
	}
	if access.server, err = server.NewServer(options); err != nil {
		return err
	}
	log := &serverLog{log: b.Log.With("part", "broker"), fatal: make(chan error, 1)}
	access.server.SetLogger(log, false, false)
	access.server.Start()
	defer access.server.WaitForShutdown()
	defer access.server.Shutdown()
	select {
	case err := <-log.fatal:
		return err
	default:
	}
	if !access.server.ReadyForConnections(callTimeout) {
		return errors.New("the embedded broker did not start")
	}
	// Another start would only repeat an error of this one, unless the disk was full.
	if err := log.failedWrite.Swap(nil); err != nil && isDiskFull(*err) {
		return *err
	}

	conn, err := connect("", nats.InProcessServer(access.server), nats.Token(access.secret))
	if err != nil {
		return err
	}
	defer conn.Close()
	durable, err := b.openSyncProxy(conn)
	if err != nil {
		return err
	}
	if err := access.export(conn); err != nil {
		return err
	}
	if err := b.attach(conn, b.noteAddress(access.server)); err != nil {
		return err
	}
	close(access.open)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { access.watch(ctx) })
	helpers.Go(func() { durable.run(ctx) })
	return b.awaitRestart(ctx, access.server, log)
}

// noteAddress returns where this machine reaches the server, and has a restart listen on the same port.
func (b *Broker) noteAddress(s *server.Server) string {
	if b.Listen == "" {
		return "in-process"
	}
	bound := *s.Addr().(*net.TCPAddr)
	b.port = bound.Port
	if !bound.IP.IsLoopback() && b.TLS == nil {
		b.Log.Warn("the broker serves beyond this machine without TLS: tokens travel in clear", "address", b.Listen)
	}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	return bound.String()
}

// serverLog passes the server's warnings on. What it calls fatal ends only the broker.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
	// failedWrite is one that the server tells of only here, such as that of erasing a message.
	failedWrite atomic.Pointer[error]
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok && isFileError(err) {
			l.failedWrite.Store(&err)
		}
	}
	l.Warnf(format, args...)
}

func (l *serverLog) Warnf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)             {}
func (*serverLog) Debugf(string, ...any)              {}
func (*serverLog) Tracef(string, ...any)              {}
