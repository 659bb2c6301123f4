// Package apptest runs a whole server inside a test, on loopback.
package apptest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/app"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Server is a running instance and a connection to its gRPC port.
type Server struct {
	*app.App
	Conn     *grpc.ClientConn
	Archives apiv1.ArchiveServiceClient
	Lists    apiv1.ListServiceClient
	Viewers  apiv1.PublicServiceClient
	Imports  apiv1.ImportServiceClient
	// Stop shuts the server down. The test's end does too.
	Stop func()

	t testing.TB
}

// Config returns serve's defaults, with free ports and a data directory of its own.
func Config(t testing.TB, store sqldb.URL) app.Config {
	t.Helper()
	var config app.Config
	if err := kong.ApplyDefaults(&config); err != nil {
		t.Fatal(err)
	}
	config.DataDir, config.Store = t.TempDir(), store
	config.Listen, config.GRPCListen, config.Grace = "127.0.0.1:0", "127.0.0.1:0", time.Second
	return config
}

// Start runs a server on a store, with any changes to its default settings.
func Start(t testing.TB, store sqldb.URL, changes ...func(*app.Config)) *Server {
	t.Helper()
	config := Config(t, store)
	for _, change := range changes {
		change(&config)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	instance, err := app.Open(ctx, config, testenv.Logger(t))
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- instance.Run(ctx) }()

	conn, err := client.Dial(instance.Address.GRPC, client.Options{})
	s := &Server{
		App: instance, Conn: conn, t: t,
		Archives: apiv1.NewArchiveServiceClient(conn),
		Lists:    apiv1.NewListServiceClient(conn),
		Viewers:  apiv1.NewPublicServiceClient(conn),
		Imports:  apiv1.NewImportServiceClient(conn),
		Stop: sync.OnceFunc(func() {
			if conn != nil {
				_ = conn.Close()
			}
			cancel()
			if err := <-done; err != nil {
				t.Errorf("the server stopped with an error: %v", err)
			}
		}),
	}
	t.Cleanup(s.Stop)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Token returns a bearer token for a caller.
func (s *Server) Token(caller auth.Principal) string {
	s.t.Helper()
	token, err := s.Keyring.Issue(caller, time.Hour)
	if err != nil {
		s.t.Fatal(err)
	}
	return token
}

// As returns a context whose calls are made in a role other than creator.
func (s *Server) As(role auth.Role) context.Context {
	return client.WithToken(s.t.Context(), s.Token(auth.Principal{Role: role}))
}

// Creator returns a context whose calls are a creator's.
func (s *Server) Creator(mid idgen.MID) context.Context {
	return client.WithToken(s.t.Context(), s.Token(auth.Principal{Role: auth.Creator, MID: mid}))
}

// Findings runs verify over the whole store.
func (s *Server) Findings(repair bool) (findings []*apiv1.Finding) {
	s.t.Helper()
	ctx, req := s.As(auth.Admin), &apiv1.VerifyRequest{Repair: repair}
	for {
		page, err := apiv1.NewVerifyServiceClient(s.Conn).Verify(ctx, req)
		if err != nil {
			s.t.Fatalf("verify: %v", err)
		}
		findings = append(findings, page.GetFindings()...)
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return findings
		}
	}
}

// Verify fails the test unless the logs, the snapshots and the read models agree.
func (s *Server) Verify() {
	s.t.Helper()
	if findings := s.Findings(false); len(findings) > 0 {
		s.t.Fatalf("verify has %d findings, the first of them: %v", len(findings), findings[0])
	}
}
