package command

import (
	"reflect"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/tracing"
)

// A command's span is a child of the caller's traceparent, and the log stores the span's own
// with each entry. Whoever reads the entry later, on any instance, adds a child to that.
// While tracing is off, the caller's traceparent is stored as it came.

// commandSpan is a command under way. The zero value records nothing.
type commandSpan struct{ span trace.Span }

// startSpan starts a span named after a command's type, and returns the trace to store with its entries.
func startSpan[C any](parent eventlog.Trace, command C) (eventlog.Trace, commandSpan) {
	if !tracing.On() {
		return parent, commandSpan{}
	}
	own, span := tracing.Start(tracing.Traceparent(parent), "command "+reflect.TypeOf(command).Name(), trace.WithSpanKind(trace.SpanKindServer))
	return eventlog.Trace(own), commandSpan{span}
}

// end keeps only the reason of an error, because its message may quote a creator's text.
func (s commandSpan) end(aid idgen.AID, err error) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(attribute.Int64("gaojian.aid", int64(aid)))
	if err != nil {
		s.span.SetStatus(codes.Error, string(fault.From(err).Reason))
	}
	s.span.End()
}

// TraceFollowed records that a reader of the log, such as "project list", has dealt
// with entries. Each traced command among them gets a span from its commit until now.
func TraceFollowed(name string, entries []eventlog.Entry) {
	if !tracing.On() {
		return
	}
	var last eventlog.Trace
	for _, entry := range entries {
		if entry.Trace != "" && entry.Trace != last && entry.Origin != eventlog.OriginImport {
			_, span := tracing.Start(tracing.Traceparent(entry.Trace), name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(entry.Time.Std()),
				trace.WithAttributes(streamAttribute(entry.Stream), attribute.Int64("gaojian.position", int64(entry.Position))))
			span.End()
		}
		last = entry.Trace
	}
}

// streamAttribute names an archive by its aid, and any other stream by its kind's number and its id.
func streamAttribute(stream eventlog.Stream) attribute.KeyValue {
	if aid, isArchive := archive.Kind.IDOf(stream); isArchive {
		return attribute.Int64("gaojian.aid", int64(aid))
	}
	return attribute.Stringer("gaojian.stream", stream)
}
