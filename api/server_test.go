package api_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func dial(t *testing.T, address string, options client.Options) *grpc.ClientConn {
	t.Helper()
	conn, err := client.Dial(address, options)
	testenv.OK(t, err)
	testenv.Close(t, conn)
	return conn
}

func get(ctx context.Context, via *http.Client, url string) (servertest.Reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return servertest.Reply{}, err
	}
	req.Close = true
	resp, err := via.Do(req)
	if err != nil {
		return servertest.Reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return servertest.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, err
}

func TestBothPortsSpeakGRPCWithHealthAndReflection(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, address := range []string{s.Address.GRPC, s.Address.URL()} {
		conn := dial(t, address, client.Options{})
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		testenv.OK(t, err)
		testenv.Equal(t, "the health", health.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)

		mirror, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
		testenv.OK(t, err)
		for _, method := range allMethods() {
			testenv.OK(t, mirror.Send(&grpc_reflection_v1.ServerReflectionRequest{
				MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(method.FullName())},
			}))
			if answer, err := mirror.Recv(); len(answer.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
				t.Errorf("reflection lacks %s: %v %v", method.FullName(), answer, err)
			}
		}

		_, err = apiv1.NewArchiveServiceClient(conn).GetArchive(t.Context(), &apiv1.GetArchiveRequest{Id: "1"})
		testenv.Equal(t, "the reason with no token", client.Reason(err), "TOKEN_MISSING")
		_, err = apiv1.NewArchiveServiceClient(conn).GetArchive(s.Creator(7), &apiv1.GetArchiveRequest{Id: "1"})
		testenv.Equal(t, "the reason with one", client.Reason(err), "ARCHIVE_NOT_FOUND")
	}
}

func TestOperatorsPages(t *testing.T) {
	t.Parallel()
	s := start(t)
	submit(t, s, creatorToken(s, 7))
	s.REST(creatorToken(s, 7), "POST /v1/archives", "{")
	for _, page := range [][2]string{
		{"/healthz", "ok"},
		{"/readyz", `"shard 1":"OK"`},
		{"/metrics", `gaojian_api_calls_total{code="OK",method="SubmitArchive"} 1`},
		{"/metrics", `gaojian_api_calls_total{code="InvalidArgument",method="SubmitArchive"} 1`},
	} {
		if reply := s.REST("", "GET "+page[0], ""); reply.Status != http.StatusOK || !strings.Contains(reply.Body, page[1]) {
			t.Errorf("%s has the status %d, or lacks %s", page[0], reply.Status, page[1])
		}
	}

	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	testenv.OK(t, json.Unmarshal([]byte(s.REST("", "GET /openapi.json", "").Body), &document))
	documented := map[string]bool{}
	for path, verbs := range document.Paths {
		for verb := range verbs {
			documented[strings.ToUpper(verb)+" "+pathParameter.ReplaceAllString(path, "1")] = true
		}
	}
	for _, method := range allMethods() {
		for _, route := range routesOf(method) {
			testenv.Equal(t, route+" is documented", documented[route], true)
		}
	}
}

func TestTLSOnBothPorts(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which names the loopback address
	donor.Close()
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	testenv.OK(t, err)
	testenv.OK(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	testenv.OK(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.TLSCert, c.TLSKey = certFile, keyFile })

	reply, err := get(t.Context(), donor.Client(), s.Address.URL()+"/v1/public/archives/1")
	testenv.OK(t, err)
	testenv.Equal(t, "the reason over HTTPS", client.Reason(errorOf(t, reply)), "ARCHIVE_NOT_FOUND")
	if reply, _ := get(t.Context(), http.DefaultClient, "http://"+s.Address.HTTP+"/healthz"); reply.Status == http.StatusOK {
		t.Error("the HTTP port answers in clear")
	}

	trusted := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	trusted.RootCAs.AddCert(donor.Certificate())
	for _, address := range []string{s.Address.HTTP, s.Address.GRPC} {
		for config, want := range map[*tls.Config]string{trusted: "ARCHIVE_NOT_FOUND", nil: ""} {
			_, err := apiv1.NewPublicServiceClient(dial(t, address, client.Options{TLS: config})).GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: "1"})
			testenv.Equal(t, "the reason over gRPC", client.Reason(err), want)
		}
	}

	s.CLI("verify")
	remote := []string{"verify", "--server", s.Address.URL(), "--token", s.Token(auth.Principal{Role: auth.Admin})}
	testenv.Equal(t, "the exit status with --ca", servertest.Exec(t, append(remote, "--ca", certFile)...).Status, 0)
	testenv.Equal(t, "the exit status without", servertest.Exec(t, remote...).Status, 1)
}

// scripted is a service whose one method does what a test says.
type scripted struct {
	apiv1.UnimplementedPublicServiceServer
	do func(ctx context.Context, id string) error
}

func (s scripted) GetPublicArchive(ctx context.Context, req *apiv1.GetPublicArchiveRequest) (*apiv1.PublicArchive, error) {
	return new(apiv1.PublicArchive), s.do(ctx, req.GetId())
}

// serveScripted serves until stop is called, which returns once the server has.
func serveScripted(t *testing.T, grace time.Duration, waits bool, do func(context.Context, string) error) (address server.Address, stop func() error) {
	t.Helper()
	return serveOnly(t, grace, api.Service{
		Desc: &apiv1.PublicService_ServiceDesc, Impl: scripted{do: do}, Access: map[string]api.Access{"GetPublicArchive": {Anyone: true, Waits: waits}},
		Routes: func(ctx context.Context, mux *gateway.ServeMux, conn grpc.ClientConnInterface) error {
			return apiv1.RegisterPublicServiceHandlerClient(ctx, mux, apiv1.NewPublicServiceClient(conn))
		},
	})
}

func serveOnly(t *testing.T, grace time.Duration, service api.Service) (address server.Address, stop func() error) {
	t.Helper()
	front, err := api.NewServer(t.Context(), api.Config{Log: testenv.Logger(t), Metrics: prometheus.NewRegistry()}, service)
	testenv.OK(t, err)
	var listeners [2]net.Listener
	for i := range listeners {
		listeners[i], err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		testenv.OK(t, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var serving errgroup.Group
	serving.Go(func() error { return front.Serve(ctx, listeners[0], listeners[1], grace) })
	stop = func() error { cancel(); return serving.Wait() }
	t.Cleanup(func() { testenv.OK(t, stop()) })
	return server.Address{HTTP: listeners[0].Addr().String(), GRPC: listeners[1].Addr().String()}, stop
}

func TestFaultsBecomeStatusesAndHideTheirCauses(t *testing.T) {
	t.Parallel()
	secret := errors.New("hunter2")
	address, _ := serveScripted(t, time.Second, false, func(_ context.Context, id string) error {
		switch id {
		case "limited":
			return &fault.Error{Code: fault.RateLimited, Reason: "SLOW_DOWN", RetryAfter: 1500 * time.Millisecond}
		case "down":
			return fault.New(fault.Unavailable, "DOWN", "try again").Because(secret)
		case "panic":
			panic(secret)
		}
		return secret
	})
	for id, want := range map[string]struct {
		status             int
		reason, retryAfter string
	}{"limited": {429, "SLOW_DOWN", "2"}, "down": {503, "DOWN", ""}, "panic": {500, "INTERNAL", ""}, "bug": {500, "INTERNAL", ""}} {
		reply, err := get(t.Context(), http.DefaultClient, address.URL()+"/v1/public/archives/"+id)
		testenv.OK(t, err)
		if reply.Status != want.status || client.Reason(errorOf(t, reply)) != want.reason ||
			reply.Header.Get("Retry-After") != want.retryAfter || strings.Contains(reply.Body, secret.Error()) {
			t.Errorf("%s: got %+v, want %+v", id, reply, want)
		}
	}
}

// callEveryWay starts a call over REST and over gRPC on each port, and returns their outcomes' channel.
func callEveryWay(t *testing.T, address server.Address) <-chan error {
	t.Helper()
	outcomes := make(chan error, 3)
	go func() {
		reply, err := get(t.Context(), http.DefaultClient, address.URL()+"/v1/public/archives/1")
		if err == nil && reply.Status != http.StatusOK {
			err = errors.New(reply.Body)
		}
		outcomes <- err
	}()
	for _, port := range []string{address.HTTP, address.GRPC} {
		viewers := apiv1.NewPublicServiceClient(dial(t, port, client.Options{}))
		go func() {
			_, err := viewers.GetPublicArchive(t.Context(), new(apiv1.GetPublicArchiveRequest))
			outcomes <- err
		}()
	}
	return outcomes
}

func TestShutdownFinishesCallsUnderWayWithinItsGrace(t *testing.T) {
	t.Parallel()
	for name, grace := range map[string]time.Duration{"finished": time.Hour, "long poll": time.Hour, "cut short": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			entered, release := make(chan struct{}, 3), make(chan struct{})
			address, stop := serveScripted(t, grace, name == "long poll", func(ctx context.Context, _ string) error {
				entered <- struct{}{}
				select {
				case <-release:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			outcomes := callEveryWay(t, address)
			for range 3 {
				<-entered
			}
			var stopping errgroup.Group
			stopping.Go(stop)
			for _, port := range []string{address.HTTP, address.GRPC} {
				testenv.Eventually(t, func() error {
					if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", port); err == nil {
						return errors.Join(errors.New("the port is still open"), conn.Close())
					}
					return nil
				})
			}
			if name == "finished" {
				close(release)
			}
			for range 3 {
				if err := <-outcomes; (err == nil) != (name == "finished") {
					t.Errorf("a call under way ended with %v", err)
				}
			}
			testenv.OK(t, stopping.Wait())
		})
	}
}
