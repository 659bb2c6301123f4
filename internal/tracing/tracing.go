// Package tracing joins a caller's trace to what its command causes.
//
// A command's span is a child of the caller's traceparent, and the log stores
// the span's own with each entry. Whoever reads the entry later, on any
// instance, adds a child to that. Until Export has found an endpoint no span is
// made, and the caller's traceparent is stored as it came.
package tracing

import (
	"context"
	"reflect"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	service = "gaojian"
	header  = "traceparent"
)

// The environment that sets it up is the whole process's, and so is this.
var provider atomic.Pointer[sdk.TracerProvider]

func start(p *sdk.TracerProvider, parent eventlog.Trace, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: string(parent)})
	return p.Tracer(service).Start(ctx, name, options...) //nolint:spancheck // The callers end it.
}

// Span is a command under way. The zero value records nothing.
type Span struct{ span trace.Span }

// Command starts a span named after a command's type, and returns the trace to store with its entries.
func Command[C any](parent eventlog.Trace, command C) (eventlog.Trace, Span) {
	p := provider.Load()
	if p == nil {
		return parent, Span{}
	}
	ctx, span := start(p, parent, "command "+reflect.TypeOf(command).Name(), trace.WithSpanKind(trace.SpanKindServer))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return eventlog.Trace(carrier[header]), Span{span}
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
func Followed(name string, entries []eventlog.Entry) {
	p := provider.Load()
	if p == nil {
		return
	}
	var last eventlog.Trace
	for _, entry := range entries {
		if entry.Trace != "" && entry.Trace != last && entry.Origin != eventlog.OriginImport {
			_, span := start(p, entry.Trace, name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(entry.Time.Std()),
				trace.WithAttributes(attribute.Int64("gaojian.aid", int64(entry.Stream.ID)), attribute.Int64("gaojian.position", int64(entry.Position))))
			span.End()
		}
		last = entry.Trace
	}
}

// ID returns the trace id in a traceparent, or "" if there is none.
func ID(t eventlog.Trace) string {
	if fields := strings.Split(string(t), "-"); len(fields) > 1 {
		return fields[1]
	}
	return ""
}
