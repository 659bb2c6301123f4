package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const flushTimeout = 5 * time.Second

// Export sends spans by OTLP if OpenTelemetry's standard variables ask for it, until flush is called.
// As their specification says, a value that is not understood gets a warning and is ignored.
func Export(ctx context.Context, log *slog.Logger) (flush func()) {
	nothing := func() {}
	if !wanted(log) {
		return nothing
	}
	warn := func(err error) { log.Warn("tracing has met a problem", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	exporter, err := newExporter(ctx, log)
	if err != nil {
		warn(err)
		return nothing
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		warn(err) // The resource has the attributes that could be read.
	}
	p := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batchSizes(log)...), sdk.WithResource(about))
	provider.Store(p)
	return func() {
		provider.CompareAndSwap(p, nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := p.Shutdown(ctx); err != nil {
			warn(err)
		}
	}
}

func wanted(log *slog.Logger) bool {
	if choice(log, "OTEL_SDK_DISABLED", "true", "false") == "true" {
		return false
	}
	if exporter := choice(log, "OTEL_TRACES_EXPORTER", "otlp", "none"); exporter != "" {
		return exporter == "otlp"
	}
	return os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != ""
}

func newExporter(ctx context.Context, log *slog.Logger) (sdk.SpanExporter, error) {
	protocols := []string{"http/protobuf", "grpc"}
	if cmp.Or(choice(log, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocols...), choice(log, "OTEL_EXPORTER_OTLP_PROTOCOL", protocols...)) == "grpc" {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

// choice returns the first known value in a variable, which may list several in any letter case, or else "".
func choice(log *slog.Logger, variable string, known ...string) (chosen string) {
	for value := range strings.SplitSeq(os.Getenv(variable), ",") {
		value = strings.ToLower(strings.TrimSpace(value))
		if slices.Contains(known, value) {
			chosen = cmp.Or(chosen, value)
		} else if value != "" {
			log.Warn("a value that is not supported is ignored", "variable", variable, "value", value, "supported", strings.Join(known, ", "))
		}
	}
	return chosen
}

// batchSizes puts the defaults in place of sizes at which the SDK would panic, or export nothing.
func batchSizes(log *slog.Logger) (options []sdk.BatchSpanProcessorOption) {
	for _, variable := range []string{"OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"} {
		if size, err := strconv.Atoi(os.Getenv(variable)); err == nil && size <= 0 {
			log.Warn("a size that is not positive is ignored", "variable", variable, "value", size)
			options = []sdk.BatchSpanProcessorOption{sdk.WithMaxQueueSize(sdk.DefaultMaxQueueSize), sdk.WithMaxExportBatchSize(sdk.DefaultMaxExportBatchSize)}
		}
	}
	return options
}
