package telemetry

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func TestTheUsualVariablesTurnTracingOff(t *testing.T) {
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if NewTracer(inventory.Telemetry{OTLP: "http://127.0.0.1"}, slog.Default()) != nil {
				t.Error("tracing is on")
			}
		})
	}
}

func TestASpanNamesItsServiceToolAndError(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=billing")
	sent := make(chan []byte, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- body
	}))
	defer collector.Close()
	tracer := NewTracer(inventory.Telemetry{OTLP: collector.URL}, slog.Default())
	fail := func(context.Context, *service.Request) (*service.Reply, error) { return service.Failure("no"), nil }
	if _, err := tracer.Gateway(fail)(t.Context(), &service.Request{Method: service.CallTool, Name: "pay"}); err != nil {
		t.Fatal(err)
	}
	tracer.Shutdown(t.Context())
	body := string(<-sent)
	for key, value := range map[string]string{"service.name": "billing", "gen_ai.tool.name": "pay", "error.type": "tool_error"} {
		if !strings.Contains(body, `"`+key+`","value":{"stringValue":"`+value+`"`) {
			t.Errorf("%s is not %s in %s", key, value, body)
		}
	}
}
