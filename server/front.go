package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/gaojian/gaojian/api"
)

// FrontConfig says where and how the API is served.
type FrontConfig struct {
	Listen     string        `default:"127.0.0.1:8080" help:"The address for HTTP. It takes gRPC too."`
	GRPCListen string        `name:"grpc-listen" default:"127.0.0.1:8081" help:"The address for gRPC alone, which is quicker."`
	TLSCert    string        `name:"tls-cert" placeholder:"FILE" and:"tls" help:"A PEM certificate chain, to serve TLS on both."`
	TLSKey     string        `name:"tls-key" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`
	Grace      time.Duration `name:"shutdown-grace" default:"20s" help:"How long calls under way may take to finish at shutdown."`
}

// Front is the API and its ports.
type Front struct {
	Address Address
	Server  *api.Server

	tls                        *tls.Config
	httpListener, grpcListener net.Listener
}

func (a *Instance) listen(ctx context.Context) (err error) {
	if c := a.Config.FrontConfig; c.TLSCert != "" || c.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		a.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
		if a.Address.Certificate, err = filepath.Abs(c.TLSCert); err != nil {
			return err
		}
	}
	if a.httpListener, a.Address.HTTP, err = a.bind(ctx, "--listen", a.Config.Listen); err != nil {
		return err
	}
	a.grpcListener, a.Address.GRPC, err = a.bind(ctx, "--grpc-listen", a.Config.GRPCListen)
	return err
}

// bind listens on an address, and returns the one by which this machine reaches it.
func (a *Instance) bind(ctx context.Context, flag, address string) (net.Listener, string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", flag, err)
	}
	a.onClose(func() error {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	})
	bound := *listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() && a.tls == nil {
		a.Log.Warn("serving beyond this machine without TLS: tokens travel in clear unless a proxy protects them", "flag", flag, "address", address)
	}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	return listener, bound.String(), nil
}

func (a *Instance) openFront(ctx context.Context) (err error) {
	config := api.Config{Verifier: a.Verifier, Log: a.Log, Metrics: a.Metrics, TLS: a.tls, Checks: a.checks, Scope: a.scope(), Switches: a.Switches, Shadow: a.shadow}
	if a.Config.Home != "" {
		config.Site = &a.site
	}
	if config.Limits, err = a.Config.limits(); err != nil {
		return err
	}
	if a.Server, err = api.NewServer(ctx, config, a.services...); err != nil {
		return err
	}
	withdraw, err := a.Address.publish(a.Config.DataDir)
	if err == nil {
		a.onClose(withdraw)
	}
	return err
}

func (a *Instance) serve(ctx context.Context) error {
	log := a.Log.With("http", a.Address.URL(), "grpc", a.Address.GRPC, "data", a.Config.DataDir)
	if a.Config.Home != "" {
		log.Info("serving as a second site", "home", a.Config.Home)
	} else {
		log.Info("serving", "store", a.Store.Control().URL().String())
	}
	defer a.Log.Info("stopped taking calls")
	return a.Server.Serve(ctx, a.httpListener, a.grpcListener, a.Config.Grace)
}
