package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Topics can be published again, but interactions exist only here until they are counted.
const syncInterval = 2 * time.Second

// embed runs a NATS server in this process until ctx ends.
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

	listen, err := net.ResolveTCPAddr("tcp", b.Listen)
	if err != nil {
		return err
	}
	door := &door{broker: b, secret: rand.Text(), open: make(chan struct{})}
	options := &server.Options{
		Port: listen.Port, DontListen: b.Listen == "", NoSigs: true, MaxPayload: MaxPayload, MaxControlLine: 16 << 10, // a token is on the first line
		JetStream: true, StoreDir: b.Dir, SyncInterval: syncInterval, DisableJetStreamBanner: true,
		CustomClientAuthentication: door, TLSConfig: b.TLS.Clone(), TLSTimeout: callTimeout.Seconds(), AuthTimeout: callTimeout.Seconds(),
	}
	if listen.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	if listen.IP != nil {
		options.Host = listen.IP.String()
	}
	if door.server, err = server.NewServer(options); err != nil {
		return err
	}
	log := serverLog{log: b.Log.With("part", "broker"), fatal: make(chan error, 1)}
	door.server.SetLogger(log, false, false)
	door.server.Start()
	defer door.server.WaitForShutdown()
	defer door.server.Shutdown()
	select {
	case err := <-log.fatal:
		return err
	default:
	}
	if !door.server.ReadyForConnections(callTimeout) {
		return errors.New("the embedded broker did not start")
	}

	conn, err := connect("", nats.InProcessServer(door.server), nats.Token(door.secret))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := door.unlock(conn); err != nil {
		return err
	}
	if b.Listen == "" {
		return b.hold(ctx, conn, "in-process")
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { door.watch(ctx) })

	bound := *door.server.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() && b.TLS == nil {
		b.Log.Warn("the broker serves beyond this machine without TLS: tokens travel in clear", "address", b.Listen)
	}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	return b.hold(ctx, conn, bound.String())
}

// serverLog passes the server's warnings on. What it calls fatal ends only the broker.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
}

func (l serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l serverLog) Errorf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }
func (l serverLog) Warnf(format string, args ...any)  { l.log.Warn(fmt.Sprintf(format, args...)) }
func (serverLog) Noticef(string, ...any)              {}
func (serverLog) Debugf(string, ...any)               {}
func (serverLog) Tracef(string, ...any)               {}
