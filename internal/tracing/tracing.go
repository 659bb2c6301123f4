// Package tracing joins a caller's trace to what its command causes.
//
// A command's span is a child of the caller's traceparent, and the log stores
// the span's own with each entry. Whoever reads the entry later, on any
// instance, adds a child to that. Until Export has found an endpoint no span is
// made, and the caller's traceparent is stored as it came.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	service      = "gaojian"
	header       = "traceparent"
	flushTimeout = 5 * time.Second
)

// The environment that sets it up is the whole process's, and so is this.
var provider atomic.Pointer[sdk.TracerProvider]

// Export sends spans by OTLP if OpenTelemetry's standard variables ask for it, until flush is called.
func Export(ctx context.Context, log *slog.Logger) (flush func() error, err error) {
	variable := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	var exporter sdk.SpanExporter
	switch kind, protocol := os.Getenv("OTEL_TRACES_EXPORTER"), variable("PROTOCOL"); {
	case kind == "none", kind == "" && variable("ENDPOINT") == "", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return func() error { return nil }, nil
	case kind != "" && kind != "otlp":
		err = fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", kind)
	case protocol == "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	case protocol == "" || protocol == "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	default:
		err = fmt.Errorf("the OTLP protocol is %q, and must be http/protobuf or grpc", protocol)
	}
	if err != nil {
		return nil, err
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	lost := func(err error) { log.Warn("spans were not exported", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(lost))
	p := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(about))
	provider.Store(p)
	return func() error {
		provider.CompareAndSwap(p, nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := p.Shutdown(ctx); err != nil {
			lost(err)
		}
		return nil
	}, nil
}

func start(p *sdk.TracerProvider, parent events.Trace, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: string(parent)})
	return p.Tracer(service).Start(ctx, name, options...) //nolint:spancheck // The callers end it.
}

// Span is a command under way. The zero value records nothing.
type Span struct{ span trace.Span }

// Command starts a span named after a command's type, and returns the trace to store with its entries.
func Command[C any](parent events.Trace, command C) (events.Trace, Span) {
	p := provider.Load()
	if p == nil {
		return parent, Span{}
	}
	ctx, span := start(p, parent, "command "+reflect.TypeOf(command).Name(), trace.WithSpanKind(trace.SpanKindServer))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return events.Trace(carrier[header]), Span{span}
}

// End ends the span. Of an error it keeps only the reason, which holds nobody's text.
func (s Span) End(aid idgen.AID, err error) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(attribute.Int64("gaojian.aid", int64(aid)))
	if err != nil {
		s.span.SetStatus(codes.Error, string(fault.From(err).Reason))
	}
	s.span.End()
}

// Followed records that a reader of the log, such as "project list", has dealt
// with entries. Each traced command among them gets a span from its commit until now.
func Followed(name string, entries []events.Entry) {
	p := provider.Load()
	if p == nil {
		return
	}
	var last events.Trace
	for _, entry := range entries {
		if entry.Trace != "" && entry.Trace != last && entry.Origin != events.OriginImport {
			_, span := start(p, entry.Trace, name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(entry.Time.Std()),
				trace.WithAttributes(attribute.Int64("gaojian.aid", int64(entry.AID)), attribute.Int64("gaojian.position", int64(entry.Position))))
			span.End()
		}
		last = entry.Trace
	}
}

// ID returns the trace id in a traceparent, or "" if there is none.
func ID(t events.Trace) string {
	if fields := strings.Split(string(t), "-"); len(fields) > 1 {
		return fields[1]
	}
	return ""
}
