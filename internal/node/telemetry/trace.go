package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Tracer sends spans to a collector. A nil Tracer does nothing, and a
// caller's trace context then reaches the upstream as it came.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTracer returns nil unless the settings or OpenTelemetry's usual
// environment variables name a collector, and if those variables turn tracing off.
func NewTracer(settings inventory.Telemetry, log *slog.Logger) *Tracer {
	url := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := cmp.Or(settings.OTLP, os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")); base != "" && (url == "" || settings.OTLP != "") {
		url = strings.TrimSuffix(strings.TrimSuffix(base, "/"), "/v1/traces") + "/v1/traces"
	}
	if url == "" || isSet("OTEL_SDK_DISABLED", "true") || isSet("OTEL_TRACES_EXPORTER", "none") {
		return nil
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(newExporter(url, settings.Headers, log)))
	return &Tracer{provider, provider.Tracer("toolfab")}
}

func isSet(variable, value string) bool {
	return strings.EqualFold(strings.TrimSpace(os.Getenv(variable)), value)
}

// Shutdown sends the spans that are left, for as long as the context allows.
func (t *Tracer) Shutdown(ctx context.Context) {
	if t != nil {
		_ = t.provider.Shutdown(ctx) // the exporter has logged it
	}
}

// Gateway is the middleware for a request's span at the gateway.
func (t *Tracer) Gateway(next service.Handler) service.Handler {
	return t.span(trace.SpanKindServer, next)
}

// Worker is the middleware for a request's span where its service runs.
func (t *Tracer) Worker(next service.Handler) service.Handler {
	return t.span(trace.SpanKindClient, next)
}

// span continues the trace in the request's _meta, which crosses every hop.
func (t *Tracer) span(kind trace.SpanKind, next service.Handler) service.Handler {
	if t == nil {
		return next
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		name := string(req.Method)
		if req.Method == service.CallTool || req.Method == service.GetPrompt {
			name += " " + req.Name // a URI may hold what a caller typed
		}
		traced := carrier{new(*req)}
		ctx, span := t.tracer.Start(propagation.TraceContext{}.Extract(ctx, traced), name, trace.WithSpanKind(kind),
			trace.WithAttributes(attribute.String("mcp.method.name", string(req.Method)), attribute.String("toolfab.service", req.Service)))
		defer span.End()
		if req.Method == service.CallTool {
			span.SetAttributes(attribute.String("gen_ai.tool.name", req.Name))
		}
		propagation.TraceContext{}.Inject(ctx, traced)
		reply, err := next(ctx, traced.Request)
		result := outcome(reply, err)
		span.SetAttributes(attribute.String("toolfab.outcome", result))
		if result != "ok" && result != "input_required" && result != "task" {
			span.SetStatus(codes.Error, result)
			span.SetAttributes(attribute.String("error.type", result))
		}
		return reply, err
	}
}

type carrier struct{ *service.Request }

func (c carrier) Get(key string) string { return c.Meta.Text(key) }
func (c carrier) Set(key, value string) { c.Meta = c.Meta.With(key, rawjson.Quote(value)) }
func (carrier) Keys() []string          { return propagation.TraceContext{}.Fields() }
