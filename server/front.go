package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/web"
)

// FrontConfig says where and how the API is served.
type FrontConfig struct {
	Listen     string        `default:"127.0.0.1:8080" help:"The address for HTTP. It takes gRPC too."`
	GRPCListen string        `name:"grpc-listen" default:"127.0.0.1:8081" help:"The address for gRPC alone, which is quicker."`
	TLSCert    string        `name:"tls-cert" placeholder:"FILE" and:"tls" help:"A PEM certificate chain, to serve TLS on both."`
	TLSKey     string        `name:"tls-key" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`
	Grace      time.Duration `name:"shutdown-grace" default:"20s" help:"How long calls under way may take to finish at shutdown."`
}

func (in *Instance) listen(ctx context.Context) (err error) {
	if c := in.Config.FrontConfig; c.TLSCert != "" || c.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		in.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
		if in.Address.Certificate, err = filepath.Abs(c.TLSCert); err != nil {
			return err
		}
	}
	if in.httpListener, in.Address.HTTP, err = in.bind(ctx, "--listen", in.Config.Listen); err != nil {
		return err
	}
	in.grpcListener, in.Address.GRPC, err = in.bind(ctx, "--grpc-listen", in.Config.GRPCListen)
	return err
}

// bind listens on an address, and returns the one by which this machine reaches it.
func (in *Instance) bind(ctx context.Context, flag, address string) (net.Listener, string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", flag, err)
	}
	in.onClose(func() error {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	})
	bound := *listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() && in.tls == nil {
		in.Log.Warn("serving beyond this machine without TLS: tokens travel in clear unless a proxy protects them", "flag", flag, "address", address)
	}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	return listener, bound.String(), nil
}

func (in *Instance) openFront(ctx context.Context) (err error) {
	config := api.Config{Verifier: in.Verifier, Log: in.Log, Metrics: in.Metrics, TLS: in.tls, Checks: in.readiness, Scope: in.scope(), Switches: in.Switches, Shadow: in.shadow}
	config.Transfers = in.transfers
	if in.Config.Home != "" {
		config.Site = &in.site
	}
	if config.Limits, err = in.Config.limits(); err != nil {
		return err
	}
	if in.Server, err = api.NewServer(ctx, config, in.services...); err != nil {
		return err
	}
	withdraw, err := in.Address.publish(in.Config.DataDir)
	if err == nil {
		in.onClose(withdraw)
	}
	return err
}

func (in *Instance) serve(ctx context.Context) error {
	log := in.Log.With("http", in.Address.URL(), "grpc", in.Address.GRPC, "data", in.Config.DataDir)
	if in.Config.Home != "" {
		log.Info("serving as a second site", "home", in.Config.Home)
	} else {
		log.Info("serving", "store", in.Store.Control().URL().String())
	}
	defer in.Log.Info("stopped taking calls")
	return in.Server.Serve(ctx, in.httpListener, in.grpcListener, in.Config.Grace)
}

// AuthConfig names an issuer whose tokens count beside the server's own.
type AuthConfig struct {
	JWKSURL      string `name:"jwks-url" placeholder:"URL" help:"Where the issuer publishes its keys."`
	Issuer       string `name:"jwt-issuer" placeholder:"ISS" help:"The iss claim of its tokens."`
	Audience     string `name:"jwt-audience" placeholder:"AUD" help:"The aud claim that they must have."`
	RoleClaim    string `name:"jwt-role-claim" default:"role" help:"The claim that holds the role."`
	MIDClaim     string `name:"jwt-mid-claim" default:"mid" help:"The claim that holds a creator's mid."`
	ChannelClaim string `name:"jwt-channel-claim" default:"channel" help:"The claim that holds the channel."`
	TopicsClaim  string `name:"jwt-topics-claim" default:"topics" help:"The claim that holds a subscriber's topics."`
}

func (in *Instance) openAuth(ctx context.Context) (err error) {
	if in.Keyring, err = auth.OpenKeyring(in.Config.DataDir); err != nil {
		return err
	}
	c := in.Config.AuthConfig
	in.Verifier, err = auth.NewVerifier(context.WithoutCancel(ctx), auth.Config{
		Keyring: in.Keyring, Logger: in.Log, JWKSURL: c.JWKSURL, Issuer: c.Issuer, Audience: c.Audience,
		RoleClaim: c.RoleClaim, MIDClaim: c.MIDClaim, ChannelClaim: c.ChannelClaim, TopicsClaim: c.TopicsClaim,
	})
	if err == nil {
		in.onClose(func() error { in.Verifier.Close(); return nil })
	}
	return err
}

// WebConfig says how people reach the pages and sign in.
type WebConfig struct {
	PublicURL        string   `name:"public-url" placeholder:"URL" help:"Where browsers reach the server, if not at --listen. With https, cookies are Secure."`
	OIDCIssuer       string   `name:"oidc-issuer" placeholder:"URL" help:"An OpenID Connect provider to sign in with."`
	OIDCClientID     string   `name:"oidc-client-id" placeholder:"ID" help:"This server's client id there."`
	OIDCClientSecret string   `name:"oidc-client-secret" placeholder:"SECRET" help:"Its secret, unless it is a public client."`
	OIDCScopes       []string `name:"oidc-scopes" default:"profile" help:"The scopes to ask for beside openid."`
	OIDCRoleClaim    string   `name:"oidc-role-claim" default:"role" help:"The ID token's claim that holds the role."`
	OIDCMIDClaim     string   `name:"oidc-mid-claim" default:"mid" help:"The ID token's claim that holds a creator's mid."`
}

func (in *Instance) openWeb(context.Context) (err error) {
	c := in.Config.WebConfig
	if in.PublicURL, err = web.ParseRoot(cmp.Or(c.PublicURL, in.Address.URL())); err != nil {
		return err
	}
	pages, err := web.New(web.Config{
		Conn: in.Server.Conn(), Transfers: in.Server.Transfers(), Keyring: in.Keyring, Verifier: in.Verifier, Ledger: in.Store.Control(), Log: in.Log, URL: in.PublicURL,
		OIDC: web.OIDC{
			Issuer: c.OIDCIssuer, ClientID: c.OIDCClientID, ClientSecret: c.OIDCClientSecret, Scopes: c.OIDCScopes,
			RoleClaim: c.OIDCRoleClaim, MIDClaim: c.OIDCMIDClaim,
		},
	})
	if err == nil {
		in.Server.Handle("/", pages)
		in.Server.Unmeter(web.UploadsPath)
	}
	return err
}
