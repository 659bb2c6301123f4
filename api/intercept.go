package api

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
)

// callTimeout bounds a unary call, whatever deadline its caller sets.
const callTimeout = time.Minute

// method is one call of one service.
type method struct {
	service, name string
	access        Access
	impl          any
	handler       grpc.MethodHandler // nil for a stream
	request       protoreflect.MessageType
	body          string // what a REST body holds: wholeRequest, one field, or nothing
	uploads       bool   // whether its requests are a stream
	served        bool   // on this instance
	reads         bool   // whether it changes nothing, and so can be run again
	lane          *lane

	seconds                prometheus.Observer
	succeeded, unavailable prometheus.Counter
	calls                  *prometheus.CounterVec
}

type metrics struct {
	seconds *prometheus.HistogramVec
	calls   *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto := promauto.With(registry)
	return metrics{
		seconds: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gaojian_api_call_seconds", Help: "Time that each API call took.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 10),
		}, []string{"method"}),
		calls: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "gaojian_api_calls_total", Help: "API calls, by their gRPC status code.",
		}, []string{"method", "code"}),
	}
}

func (m metrics) newMethod(name string) *method {
	return &method{
		name: name, seconds: m.seconds.WithLabelValues(name), calls: m.calls,
		succeeded:   m.calls.WithLabelValues(name, codes.OK.String()),
		unavailable: m.calls.WithLabelValues(name, codes.Unavailable.String()),
	}
}

func (s *Server) addMethods(service Service, metrics metrics) error {
	add := func(name string, handler grpc.MethodHandler) error {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Desc.ServiceName + "." + name))
		if err != nil {
			return err
		}
		desc := found.(protoreflect.MethodDescriptor)
		route := proto.GetExtension(desc.Options(), annotations.E_Http).(*annotations.HttpRule)
		m := metrics.newMethod(name)
		m.service, m.access, m.impl, m.handler = service.Desc.ServiceName, service.Access[name], service.Impl, handler
		m.body, m.uploads, m.reads = route.GetBody(), desc.IsStreamingClient(), route.GetGet() != ""
		lane := laneOf(m.access, handler == nil, m.reads)
		m.lane, m.served = s.lanes[lane], s.config.Scope.covers(service.Desc.ServiceName, lane)
		m.request, err = protoregistry.GlobalTypes.FindMessageByName(desc.Input().FullName())
		s.methods["/"+service.Desc.ServiceName+"/"+name] = m
		return err
	}
	var errs []error
	for _, unary := range service.Desc.Methods {
		errs = append(errs, add(unary.MethodName, unary.Handler))
	}
	for _, stream := range service.Desc.Streams {
		errs = append(errs, add(stream.StreamName, nil))
	}
	return errors.Join(errs...)
}

func (s *Server) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = s.call(ctx, info.FullMethod, req, func(ctx context.Context) (err error) {
		var cancel context.CancelFunc
		if meteredCallOf(ctx) == nil { // The gRPC port times its own.
			ctx, cancel = context.WithTimeout(ctx, callTimeout)
			defer cancel()
		}
		m := s.methods[info.FullMethod]
		if m == nil { // gRPC's health service
			reply, err = handler(ctx, req)
			return err
		}
		if m.access.Waits {
			ctx, cancel = s.untilDraining(ctx)
			defer cancel()
		}
		reply, err = withinBudget(ctx, m, func(ctx context.Context) (any, error) { return s.dispatch(ctx, m, req, handler) })
		return err
	})
	return reply, err
}

// dispatch hands a request to the store that it is meant for.
func (s *Server) dispatch(ctx context.Context, m *method, req any, handler grpc.UnaryHandler) (reply any, err error) {
	if diverted(ctx, m) {
		err = s.inShadow(ctx, m, req, func(ctx context.Context, impl any) (err error) {
			reply, err = m.handler(impl, ctx, func(into any) error { return copyMessage(into, req) }, nil)
			return err
		})
		return reply, err
	}
	if err := switchedOff(s.config.Switches, req); err != nil {
		return nil, err
	}
	return handler(ctx, req)
}

func (s *Server) stream(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	defer meteredCallOf(stream.Context()).forget()
	var loan replymem.Loan
	defer loan.Repay()
	return s.call(replymem.WithLoan(stream.Context(), &loan), info.FullMethod, nil, func(ctx context.Context) error {
		ctx, cancel := s.untilDraining(ctx)
		defer cancel()
		handle := func(ctx context.Context, impl any) error {
			enveloped := envelopedStream{ServerStream: stream, ctx: ctx, server: s}
			if !info.IsClientStream {
				enveloped.call = meteredCallOf(ctx)
			}
			return handler(impl, enveloped)
		}
		if m := s.methods[info.FullMethod]; diverted(ctx, m) {
			return s.inShadow(ctx, m, nil, handle)
		}
		return handle(ctx, impl)
	})
}

// untilDraining returns a context that also ends when the server starts to shut down.
func (s *Server) untilDraining(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.draining, cancel)
	return ctx, func() { stop(); cancel() }
}

// refuse answers a call whose request cannot be read. It still goes in the usual
// way, so that it is counted, and a caller hears of a bad token first.
func (s *Server) refuse(ctx context.Context, fullMethod string, refusal error) error {
	return s.call(ctx, fullMethod, nil, func(context.Context) error { return refusal })
}

// call authenticates, limits and measures every call, and turns its error into a status. req is nil if it has not been read.
func (s *Server) call(ctx context.Context, fullMethod string, req any, handle func(context.Context) error) (err error) {
	m := s.methods[fullMethod]
	if m == nil {
		if strings.HasPrefix(fullMethod, "/grpc.") { // health and reflection
			return handle(ctx)
		}
		return statusOf(fmt.Errorf("%s has no access rule", fullMethod)).Err()
	}

	began := time.Now()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		m.seconds.Observe(time.Since(began).Seconds())
		if err == nil {
			m.succeeded.Inc()
			return
		}
		st := s.explain(ctx, m, err)
		m.calls.WithLabelValues(m.name, st.Code().String()).Inc()
		err = st.Err()
	}()

	admitted, err := s.admit(ctx, m.access)
	if err != nil {
		return err
	}
	if !m.served {
		return errNotServedHere
	}
	from := s.partyOf(admitted, m)
	slot, err := m.lane.enter(from, caller(admitted).Shadow)
	if err != nil {
		return err
	}
	defer slot.leave()
	if err := s.throttle(from, m, req, time.Now()); err != nil {
		return err
	}
	replymem.LoanOf(ctx).Charge(m.lane.replies, holderOf(admitted, from))
	return handle(admitted)
}

// explain logs what the caller cannot be told, and returns what they can.
func (s *Server) explain(ctx context.Context, m *method, err error) *status.Status {
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errCutShort) {
		return status.FromContextError(ctx.Err())
	}
	switch f := faultOf(err); f.Code {
	case fault.Internal:
		s.config.Log.Error("a call failed", "method", m.name, "error", err)
	case fault.Unavailable:
		s.outages.Do(func() { s.config.Log.Warn("calls are failing", "method", m.name, "reason", f.Reason, "error", err) })
	default:
	}
	if err == error(errOverloaded) { //nolint:errorlint // Other overloads have their own messages.
		return overloaded
	}
	return statusOf(err)
}
