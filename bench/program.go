package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/server"
)

// programVar tells a child process which program it is.
const programVar = "GAOJIAN_BENCH_PROGRAM"

// program is a server that runs in a child process, so that its CPU time and
// memory are its own. Its settings travel as JSON.
type program[Settings any] struct{ name string }

var programs = map[string]func(context.Context, host) error{}

// newProgram must be called from a package-level declaration, so that children know it too.
func newProgram[Settings any](name string, serve func(context.Context, host, Settings) error) program[Settings] {
	programs[name] = func(ctx context.Context, h host) error {
		var settings Settings
		ok(json.Unmarshal(h.Settings, &settings))
		return serve(ctx, h, settings)
	}
	return program[Settings]{name}
}

// host is a child process as its program sees it. The child reads the exported fields from its standard input.
type host struct {
	DataDir  string
	Profile  string // the path of its profiles, less the extension
	Settings json.RawMessage

	log *slog.Logger
}

// runProgram serves until standard input closes, so a child never outlives the harness.
func runProgram(name string) {
	signal.Ignore(os.Interrupt)
	defer server.ReserveHeap()() // as `gaojian serve` does, and for a baseline too
	h := host{log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	ok(json.NewDecoder(os.Stdin).Decode(&h))
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	ok(programs[name](ctx, h))
}

// outOfReach is a limit that refuses no call. Unlike a lifted one, it still makes each call pay for being counted.
const outOfReach = 100_000_000

// serve puts Gaojian's own front before another service: the same transport, tokens, limits and metrics.
func (h host) serve(ctx context.Context, service api.Service) error {
	verifier := must(auth.NewVerifier(ctx, auth.Config{Keyring: must(auth.OpenKeyring(h.DataDir)), Logger: h.log}))
	defer verifier.Close()
	rate := api.Rate{PerSecond: outOfReach, Burst: outOfReach}
	limits := api.Limits{CreatorWrites: rate, AnonymousReads: rate, Calls: outOfReach}
	front := must(api.NewServer(ctx, api.Config{Verifier: verifier, Log: h.log, Metrics: prometheus.NewRegistry(), Limits: limits}, service))
	httpPort, grpcPort := listen(ctx), listen(ctx)
	h.announce(front, server.Address{HTTP: httpPort.Addr().String(), GRPC: grpcPort.Addr().String()})
	return front.Serve(ctx, httpPort, grpcPort, time.Second)
}

// serveBeside is serve with a background task. The failure of either ends both.
func (h host) serveBeside(ctx context.Context, service api.Service, task func(context.Context) error) error {
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return task(ctx) })
	ok(h.serve(ctx, service))
	return running.Wait()
}

// listen opens a free loopback port.
func listen(ctx context.Context) net.Listener {
	return must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
}

// announce tells the harness where a front is about to serve.
func (h host) announce(front *api.Server, address server.Address) {
	var cpu *os.File
	offer(front, startProfile, func(context.Context) (err error) {
		if cpu, err = os.Create(h.Profile + ".cpu"); err != nil {
			return err
		}
		return pprof.StartCPUProfile(cpu)
	})
	offer(front, stopProfile, func(context.Context) error {
		pprof.StopCPUProfile()
		allocs, err := os.Create(h.Profile + ".allocs")
		if err != nil {
			return err
		}
		return errors.Join(cpu.Close(), pprof.Lookup("allocs").WriteTo(allocs, 0), allocs.Close())
	})
	ok(json.NewEncoder(os.Stdout).Encode(address))
}
