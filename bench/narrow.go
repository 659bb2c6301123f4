package main

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"

	"golang.org/x/time/rate"
)

const narrowChunk = 16 << 10

// narrowed returns the database as reached over a loopback link that carries only so many bytes a second toward it.
func (r *run) narrowed(ctx context.Context, d database, bytesPerSecond rate.Limit) (database, error) {
	u, err := url.Parse(string(d))
	if err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	target, link := u.Host, rate.NewLimiter(bytesPerSecond, narrowChunk)
	var relays sync.WaitGroup
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { relayNarrowly(life, client, target, link) })
		}
	})
	r.cleanup(func(context.Context) error {
		defer relays.Wait()
		stop()
		return listener.Close()
	})
	u.Host = listener.Addr().String()
	return database(u.String()), nil
}

// relayNarrowly returns when either end hangs up, which is the only error that they need to see.
func relayNarrowly(ctx context.Context, client net.Conn, target string, link *rate.Limiter) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var replies sync.WaitGroup
	defer replies.Wait()
	defer server.Close()
	replies.Go(func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})
	for chunk := make([]byte, narrowChunk); ; {
		n, err := client.Read(chunk)
		if err != nil || link.WaitN(ctx, n) != nil {
			return
		}
		if _, err := server.Write(chunk[:n]); err != nil {
			return
		}
	}
}
