// Package servertest runs a whole server for a test, on loopback: inside the
// test's process with Start, or as the real binary with Spawn.
package servertest

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
)

// Server is an instance inside the test's process.
type Server struct {
	*server.Instance
	*Client
	// Stop shuts the server down. The test's end does too.
	Stop func()
}

// FreePorts returns the flags of serve that put each of its listeners on a free loopback port.
func FreePorts() (flags []string) {
	for _, flag := range kong.Must(new(server.Config)).Model.Flags {
		if strings.HasSuffix(flag.Name, "listen") {
			flags = append(flags, "--"+flag.Name+"=127.0.0.1:0")
		}
	}
	return flags
}

// FreePortVariables is FreePorts as an environment.
func FreePortVariables() (env []string) {
	for _, flag := range FreePorts() {
		env = append(env, "GAOJIAN_"+strings.ToUpper(strings.ReplaceAll(strings.TrimPrefix(flag, "--"), "-", "_")))
	}
	return env
}

// Config returns serve's defaults, with free ports and a data directory of its own.
func Config(t testing.TB, store sqldb.URL) server.Config {
	t.Helper()
	var config server.Config
	_, err := kong.Must(&config).Parse(FreePorts())
	testenv.OK(t, err)
	config.DataDir, config.Store, config.Grace = t.TempDir(), store, time.Second
	return config
}

// Start runs a server on a store, with any changes to its default settings.
func Start(t testing.TB, store sqldb.URL, changes ...func(*server.Config)) *Server {
	t.Helper()
	config := Config(t, store)
	for _, change := range changes {
		change(&config)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	instance, err := server.Open(ctx, config, testenv.Logger(t))
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- instance.Run(ctx) }()

	s := &Server{Instance: instance}
	s.Stop = sync.OnceFunc(func() {
		if s.Client != nil {
			_ = s.Conn.Close()
		}
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the server stopped with an error: %v", err)
		}
	})
	t.Cleanup(s.Stop)
	s.Client = connect(t, instance.Config.DataDir)
	return s
}
