package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestMetricsCountByOutcome(t *testing.T) {
	g := serve(t, "services: {gone: {command: no-such-program}, up: "+overHTTP(t, newEra)+"}")
	for _, name := range []string{"count", "count", "ask"} {
		g.post("/mcp/up", "tools/call", name, "")
	}
	_, text, _ := g.send(http.MethodGet, "/metrics", "")
	contains(t, text,
		`toolfab_request_duration_seconds_count{service="up",method="tools/call",outcome="ok"} 2`, `outcome="input_required"} 1`,
		`toolfab_service_up{service="gone"} 0`, `toolfab_service_up{service="up"} 1`, "go_goroutines ")
}

func TestMetricsTellTasksAndRefusedPrompts(t *testing.T) {
	g := serve(t, "services: {up: "+overHTTP(t, newEra)+"}\ngateway: {naming: short, tools: {guardrails: [{field: who, type: equals, match: root}]}}", newDepot())
	g.post("/mcp/up", "prompts/get", "greet", `"arguments":{"who":"root"},`)
	a := g.agent()
	a.cancel(a.begin("depot_stocktake", "{}"))
	contains(t, g.expect("GET /metrics", "", 200, ""), `method="prompts/get",outcome="refused"} 1`, `method="tools/call",outcome="task"} 1`)
}

func TestMetricsAreForScrapersAndAdmins(t *testing.T) {
	g := serve(t, "gateway: {auth: {tokens: true, admins: [leads], metrics_token: for-prometheus}}")
	scraper := []string{"Authorization", "Bearer for-prometheus"}
	g.expect("GET /metrics", "", 401, "unauthorized") // on loopback too, where a proxy may stand
	g.expect("GET /metrics", "", 403, "metrics_token", g.bearer("ann")...)
	g.expect("GET /metrics", "", 200, "toolfab_service_up", g.bearer("lee", "leads")...)
	g.expect("GET /metrics", "", 200, "toolfab_service_up", append(scraper, "Host", "replica-2.example")...)
	g.expect("GET /metrics", "", 403, "public_url", "Host", "replica-2.example")
	g.expect("GET /api/openapi.json", "", 401, "invalid_token", scraper...)
	g.expect("GET /api/openapi.json", "", 403, "public_url", append(scraper, "Host", "replica-2.example")...)

	g.write("gateway: {auth: {tokens: true}}")
	check(t, g.Reload(t.Context()))
	g.expect("GET /metrics", "", 401, "unauthorized") // no token is not the empty one

	g = serve(t, "gateway: {auth: {metrics_token: for-prometheus}}")
	g.expect("GET /metrics", "", 401, "metrics_token", "Authorization", "Bearer other")
	g.expect("GET /metrics", "", 200, "toolfab_service_up", scraper...)
}

func TestTraceContinuesFromClientThroughWorkerToUpstream(t *testing.T) {
	const trace, clientSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	batches := make(chan []byte, 16)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/v1/traces" {
			batches <- body
		}
	}))
	defer collector.Close()
	telemetry := fmt.Sprintf("telemetry: {otlp: %q}\n", collector.URL)
	g, worker := serveWithWorker(t, telemetry, telemetry+"services: {up: "+overStdio(oldEra, "")+"}")
	seen := g.post("/mcp/up", "tools/call", "trace", `"arguments":{"password":"hunter2"},`, "Traceparent", "00-"+trace+"-"+clientSpan+"-01")
	worker.Close()
	g.Close()

	childOf := map[string]string{}
	for range 2 {
		var batch struct {
			ResourceSpans []struct {
				ScopeSpans []struct {
					Spans []struct{ TraceID, SpanID, ParentSpanID, Name string }
				}
			}
		}
		body := receive(t, batches)
		check(t, json.Unmarshal(body, &batch))
		span := batch.ResourceSpans[0].ScopeSpans[0].Spans[0]
		if span.TraceID != trace || span.Name != "tools/call trace" || strings.Contains(string(body), "hunter2") {
			t.Errorf("got %s", body)
		}
		childOf[span.ParentSpanID] = span.SpanID
	}
	contains(t, seen, "00-"+trace+"-"+childOf[childOf[clientSpan]]+"-01")
}
