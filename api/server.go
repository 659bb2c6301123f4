// Package api serves gRPC, and REST through grpc-gateway.
//
// Every call takes the same way in, whatever its transport: it is authenticated,
// checked against its service's table of roles, charged to its caller's rate,
// given a slot in its lane, a deadline and memory for its reply, and measured. A method
// that the table does not name is refused. This is also the one place where a fault
// becomes a status code.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/media"
)

// MaxBody is the most bytes in a request.
const MaxBody = 4 << 20

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
	maxStreams    = 4096 // calls at once on one connection
	flowWindow    = 1 << 20
)

// Service is a gRPC service with its REST routes and its access rules.
type Service struct {
	Desc   *grpc.ServiceDesc
	Impl   any // grpc checks it against Desc
	Routes func(context.Context, *gateway.ServeMux, grpc.ClientConnInterface) error
	Access map[string]Access // by method name
}

// routes adapts a service's generated functions to Service.Routes.
func routes[Client any](
	register func(context.Context, *gateway.ServeMux, Client) error, newClient func(grpc.ClientConnInterface) Client,
) func(context.Context, *gateway.ServeMux, grpc.ClientConnInterface) error {
	return func(ctx context.Context, mux *gateway.ServeMux, conn grpc.ClientConnInterface) error {
		return register(ctx, mux, newClient(conn))
	}
}

// Config is what a Server needs besides its services.
type Config struct {
	Verifier  *auth.Verifier
	Log       *slog.Logger
	Metrics   *prometheus.Registry
	TLS       *tls.Config    // nil for plain text
	Checks    func() []Check // asked at each probe, since the shards may change; may be nil
	Limits    Limits
	Scope     Scope
	Switches  *control.Switches
	Shadow    Shadow // nil refuses shadow tokens
	Site      *Site  // nil unless this is a second site
	Transfers []Transfer
}

// Server serves the API.
type Server struct {
	config    Config
	methods   map[string]*method // by full name
	health    *health.Server
	mux       *http.ServeMux
	transfers *http.ServeMux
	unmetered []string       // prefixes of paths
	outages   rate.Sometimes // keeps an outage from flooding the log

	writes, reads buckets[party]
	lanes         map[laneName]*lane
	connections   *lane
	memory        requestBudget
	bodyTimeout   time.Duration
	// readerPatience is how long a gRPC client may take over a large reply.
	readerPatience time.Duration

	grpc *grpc.Server
	http *http.Server
	// The HTTP port speaks gRPC too, so that one address is all a client needs.
	// It has a server of its own, because one that serves HTTP cannot be drained.
	grpcOverHTTP *grpc.Server

	draining context.Context //nolint:containedctx // It ends long calls at shutdown.
	drain    context.CancelFunc
}

// NewServer returns a server for the services.
func NewServer(ctx context.Context, config Config, services ...Service) (*Server, error) {
	s := &Server{config: config, methods: map[string]*method{}, health: health.NewServer(), mux: http.NewServeMux()}
	s.transfers, s.unmetered = http.NewServeMux(), []string{media.UploadsPath}
	s.outages.Interval = 5 * time.Second
	s.draining, s.drain = context.WithCancel(context.WithoutCancel(ctx))
	s.writes, s.reads = newBuckets[party](config.Limits.CreatorWrites, "writes"), newBuckets[party](config.Limits.AnonymousReads, "reads")
	s.lanes, s.memory.limit = newLanes(config.Limits, config.Metrics), config.Limits.Memory
	s.readerPatience = callTimeout
	s.connections = newLane(config.Limits.Connections, config.Metrics,
		prometheus.GaugeOpts{Name: "gaojian_api_connections", Help: "Open connections to both ports."},
		prometheus.CounterOpts{Name: "gaojian_api_connections_refused_total", Help: "Connections closed at once because too many were open."})
	s.bodyTimeout = cmp.Or(config.Limits.BodyTimeout, callTimeout)
	promauto.With(config.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gaojian_api_request_bytes", Help: "Memory that large or unfinished requests hold.",
	}, func() float64 { return float64(s.memory.used.Load()) })

	common := []grpc.ServerOption{
		grpc.StreamInterceptor(s.stream), grpc.MaxRecvMsgSize(MaxBody),
		grpc.ForceServerCodecV2(envelopeCodec{encoding.GetCodecV2(protocodec.Name)}),
	}
	native := append([]grpc.ServerOption{
		grpc.ConnectionTimeout(headerTimeout), grpc.MaxHeaderListSize(maxHeader), grpc.MaxConcurrentStreams(maxStreams),
		grpc.InTapHandle(s.meterCall), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: idleTimeout}),
		// By default a client that pings more often than every five minutes is disconnected. gRPC's own may do so every ten seconds.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// Fixed windows spare a ping for each round trip, and workers keep their grown stacks.
		grpc.StaticConnWindowSize(4 * flowWindow), grpc.StaticStreamWindowSize(flowWindow),
		grpc.NumStreamWorkers(uint32(128 * runtime.GOMAXPROCS(0))),
	}, common...)
	if config.TLS != nil {
		native = append(native, grpc.Creds(credentials.NewTLS(config.TLS)))
	}
	s.grpc, s.grpcOverHTTP = grpc.NewServer(native...), grpc.NewServer(common...)

	metrics, rest := newMetrics(config.Metrics), s.newGateway()
	for _, service := range services {
		if err := s.addMethods(service, metrics); err != nil {
			return nil, err
		}
		if err := service.Routes(ctx, rest, s.Conn()); err != nil {
			return nil, err
		}
		s.register(*service.Desc, service.Impl)
	}
	for _, transfer := range config.Transfers {
		s.addTransfer(transfer, metrics)
	}
	s.register(grpc_health_v1.Health_ServiceDesc, s.health)
	reflection.Register(s.grpc)
	reflection.Register(s.grpcOverHTTP)

	s.mux.Handle("/v1/", guardREST(rest))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	s.mux.HandleFunc("GET /readyz", s.ready)
	s.mux.Handle("GET /metrics", timely(promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{}).ServeHTTP))
	s.mux.Handle("GET /openapi.json", timely(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(apiv1.OpenAPI)
	}))

	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.route),
		TLSConfig:         config.TLS.Clone(),
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, WriteByteTimeout: callTimeout, SendPingTimeout: idleTimeout},
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s, nil
}

// Handle adds pages beside the API. Call it before Serve.
func (s *Server) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	r = s.fromClient(r)
	isGRPC := r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
	if m := s.methods[r.URL.Path]; isGRPC && m != nil && m.uploads {
		r = paced(r)
	} else if r.ContentLength != 0 && !isGRPC && s.isUnmetered(r) {
		// net/http reads a little of a refused request's body. An upload that is let in keeps moving this deadline.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.bodyTimeout))
	} else if r.ContentLength != 0 {
		defer s.meterBody(w, r).repay()
	}
	if isGRPC {
		s.grpcOverHTTP.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), controllerKey{}, http.NewResponseController(w))))
		return
	}
	var loan replymem.Loan
	defer loan.Repay()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(w, r.WithContext(replymem.WithLoan(r.Context(), &loan)))
}

// timely keeps a client that stops reading a reply from holding its connection for good.
func timely(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replyTimeout)) // Only a connection that has been taken over has none.
		handle(w, r)
	}
}
