package webapi

import (
	"context"

	"go.opentelemetry.io/otel/propagation"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

type traceKey struct{}

// withTrace adds to ctx the trace context of a request's _meta, if it is well formed.
func withTrace(ctx context.Context, meta rawjson.Object) context.Context {
	parent := meta.Text("traceparent")
	if parent == "" {
		return ctx
	}
	var w3c propagation.TraceContext
	given, checked := propagation.MapCarrier{"traceparent": parent, "tracestate": meta.Text("tracestate")}, propagation.MapCarrier{}
	w3c.Inject(w3c.Extract(ctx, given), checked)
	return context.WithValue(ctx, traceKey{}, checked)
}

// Traced returns a client whose requests continue the trace of the context's call.
func Traced(ctx context.Context, api app.API) app.API {
	if trace, ok := ctx.Value(traceKey{}).(propagation.MapCarrier); ok {
		api.Header = api.Header.Clone()
		for name, value := range trace {
			api.Header.Set(name, value)
		}
	}
	return api
}
