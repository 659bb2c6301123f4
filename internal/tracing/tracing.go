// Package tracing makes OpenTelemetry spans whose parents are stored as text, and exports them.
// Until Export has found an endpoint, no span is made.
package tracing

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const (
	service = "gaojian"
	header  = "traceparent"
)

// Traceparent is a W3C trace context, as the header of that name spells it.
type Traceparent string

// The environment that sets the provider up is the whole process's, and so is the provider.
var provider atomic.Pointer[sdk.TracerProvider]

// On reports whether spans are exported. While they are not, a caller can save the work of describing one.
func On() bool { return provider.Load() != nil }

// Start starts a child of parent, and returns it with its own traceparent. The caller must end it.
// While tracing is off it returns parent, and a span that records nothing.
func Start(parent Traceparent, name string, options ...trace.SpanStartOption) (Traceparent, trace.Span) {
	p := provider.Load()
	if p == nil {
		return parent, noop.Span{}
	}
	carrier := propagation.MapCarrier{header: string(parent)}
	ctx, span := p.Tracer(service).Start(propagation.TraceContext{}.Extract(context.Background(), carrier), name, options...)
	propagation.TraceContext{}.Inject(ctx, carrier)
	return Traceparent(carrier[header]), span
}
