package tracing_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/internal/tracing"
)

func TestAnUnknownValueIsIgnoredWithAWarning(t *testing.T) {
	for _, c := range []struct {
		setting        string
		warns, exports bool
	}{
		{"OTEL_TRACES_EXPORTER=OTLP", false, true},
		{"OTEL_TRACES_EXPORTER=None", false, false},
		{"OTEL_TRACES_EXPORTER=jaeger", true, true},
		{"OTEL_TRACES_EXPORTER=console, otlp", true, true},
		{"OTEL_SDK_DISABLED=TRUE", false, false},
		{"OTEL_SDK_DISABLED=maybe", true, true},
		{"OTEL_EXPORTER_OTLP_PROTOCOL=http/json", true, true},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=thrift", true, true},
		{"OTEL_RESOURCE_ATTRIBUTES=team", true, true},
		{"OTEL_TRACES_SAMPLER=xray", true, true},
		{"OTEL_BSP_MAX_QUEUE_SIZE=-1", true, true},
		{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=-1", true, true},
	} {
		t.Run(c.setting, func(t *testing.T) {
			var exported atomic.Bool
			collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { exported.Store(true) }))
			defer collector.Close()
			t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL)
			variable, value, _ := strings.Cut(c.setting, "=")
			t.Setenv(variable, value)

			var logged bytes.Buffer
			flush := tracing.Export(t.Context(), slog.New(slog.NewTextHandler(&logged, nil)))
			_, span := tracing.Start("", "test")
			span.End()
			flush()
			testenv.Equal(t, "a warning in "+logged.String(), strings.Contains(logged.String(), "level=WARN"), c.warns)
			testenv.Equal(t, "exported", exported.Load(), c.exports)
		})
	}
}
