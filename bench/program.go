package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/server"
)

// programVar tells a child process which program it is.
const programVar = "GAOJIAN_BENCH_PROGRAM"

// program is a server that runs in a child process, so that its CPU time and
// memory are its own. Its settings travel as JSON.
type program[Settings any] struct{ name string }

var programs = map[string]func(context.Context, host, json.RawMessage) error{}

// newProgram must be called from a package-level declaration, so that children know it too.
func newProgram[Settings any](name string, serve func(context.Context, host, Settings) error) program[Settings] {
	programs[name] = func(ctx context.Context, h host, encoded json.RawMessage) error {
		var settings Settings
		if err := json.Unmarshal(encoded, &settings); err != nil {
			return err
		}
		return serve(ctx, h, settings)
	}
	return program[Settings]{name}
}

// orders is what a child reads from its standard input.
type orders struct {
	DataDir  string
	Profile  string // the path of its profiles, less the extension
	Settings json.RawMessage
}

// host is a child process as its program sees it.
type host struct {
	dataDir string
	profile string
	log     *slog.Logger
}

// runProgram serves until standard input closes, so a child never outlives the harness.
func runProgram(name string) {
	signal.Ignore(os.Interrupt)
	release := server.ReserveHeap() // as `gaojian serve` does, and for a baseline too
	var given orders
	err := json.NewDecoder(os.Stdin).Decode(&given)
	if err == nil {
		ctx, stop := context.WithCancel(context.Background())
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		err = programs[name](ctx, host{dataDir: given.DataDir, profile: given.Profile, log: log}, given.Settings)
	}
	release()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// outOfReach is a limit that refuses no call. Unlike a lifted one, it still makes each call pay for being counted.
const outOfReach = 100_000_000

// serve puts Gaojian's own front before other services: the same transport, tokens, limits and metrics.
func (h host) serve(ctx context.Context, services ...api.Service) error {
	keyring, err := auth.OpenKeyring(h.dataDir)
	if err != nil {
		return err
	}
	verifier, err := auth.NewVerifier(ctx, auth.Config{Keyring: keyring, Logger: h.log})
	if err != nil {
		return err
	}
	defer verifier.Close()
	rate := api.Rate{PerSecond: outOfReach, Burst: outOfReach}
	limits := api.Limits{CreatorWrites: rate, AnonymousReads: rate, Calls: outOfReach}
	front, err := api.NewServer(ctx, api.Config{Verifier: verifier, Log: h.log, Metrics: prometheus.NewRegistry(), Limits: limits}, services...)
	if err != nil {
		return err
	}
	var ports [2]net.Listener
	for i := range ports {
		if ports[i], err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			return err
		}
	}
	if err := h.announce(front, server.Address{HTTP: ports[0].Addr().String(), GRPC: ports[1].Addr().String()}); err != nil {
		return err
	}
	return front.Serve(ctx, ports[0], ports[1], time.Second)
}

// announce tells the harness where a front is about to serve.
func (h host) announce(front *api.Server, address server.Address) error {
	var cpu *os.File
	handle(front, "start-profile", func(context.Context, string) (err error) {
		if cpu, err = os.Create(h.profile + ".cpu"); err != nil {
			return err
		}
		return pprof.StartCPUProfile(cpu)
	})
	handle(front, "stop-profile", func(context.Context, string) error {
		pprof.StopCPUProfile()
		allocs, err := os.Create(h.profile + ".allocs")
		if err != nil {
			return err
		}
		return errors.Join(cpu.Close(), pprof.Lookup("allocs").WriteTo(allocs, 0), allocs.Close())
	})
	return json.NewEncoder(os.Stdout).Encode(address)
}

// handle offers the harness an action, which it takes with server.do.
func handle(front *api.Server, name string, act func(ctx context.Context, argument string) error) {
	front.Handle("POST /bench/"+name, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := act(req.Context(), req.URL.Query().Get("argument")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
}
