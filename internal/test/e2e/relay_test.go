package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/tool"
)

func TestEverythingCrossesBetweenEras(t *testing.T) {
	for _, upstreamEra := range []string{oldEra, newEra} {
		for _, clientEra := range []string{oldEra, newEra} {
			for _, path := range []string{"stdio upstream", "http upstream", "stdio client", "remote worker"} {
				t.Run(fmt.Sprint(clientEra, " to ", upstreamEra, ", ", path), func(t *testing.T) {
					t.Parallel()
					relaysEverything(t, connectBy(t, path, clientEra, upstreamEra))
				})
			}
		}
	}
}

func connectBy(t *testing.T, path, clientEra, upstreamEra string) *client {
	const settings = "gateway: {naming: short}\n"
	services := "services: {up: " + overStdio(upstreamEra, "") + "}"
	switch path {
	case "http upstream":
		services = "services: {up: " + overHTTP(t, upstreamEra) + "}"
	case "stdio client":
		return serve(t, settings+services).connectStdio(clientEra)
	case "remote worker":
		g, _ := serveWithWorker(t, settings, services)
		return g.connect("/mcp", clientEra)
	}
	return serve(t, settings+services).connect("/mcp", clientEra)
}

func (g *gateway) connectStdio(era string) *client {
	fromClient, toGateway := io.Pipe()
	fromGateway, toClient := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- g.ServeStdio(context.Background(), fromClient, toClient) }()
	g.t.Cleanup(func() { check(g.t, receive(g.t, done)) })
	return connect(g.t, &mcp.IOTransport{Reader: fromGateway, Writer: toGateway}, era)
}

func relaysEverything(t *testing.T, c *client) {
	ctx := t.Context()
	contains(t, c.InitializeResult().Instructions, "Call echo first.")
	c.want("up_ask", "accept Ada")

	prompt, err := c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "up_greet", Arguments: map[string]string{"who": "Bo"}})
	check(t, err)
	contains(t, prompt.Messages[0].Content.(*mcp.TextContent).Text, "Greet Bo")
	completion, err := c.Complete(ctx, &mcp.CompleteParams{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "up_greet"}, Argument: mcp.CompleteParamsArgument{Name: "who"}})
	check(t, err)
	if !slices.Equal(completion.Completion.Values, []string{"greet"}) {
		t.Errorf("the upstream completed for %v", completion.Completion.Values)
	}
	item, err := c.ReadResource(ctx, &mcp.ReadResourceParams{URI: "test://items/7"})
	check(t, err)
	contains(t, item.Contents[0].Text, "text of test://items/7")

	waiting, cancel := context.WithCancel(ctx)
	c.begin(waiting, "up_wait")
	cancel()
	c.want("up_await_cancel", "cancelled")

	// The SDK returns from Subscribe before a stateless server has agreed.
	check(t, c.Subscribe(ctx, &mcp.SubscribeParams{URI: "test://notes"}))
	for len(c.updated) == 0 && !t.Failed() {
		c.want("up_touch", "<nil>")
	}
	contains(t, <-c.updated, "test://notes")

	c.want("up_grow", "done")
	receive(t, c.changed)
	c.want("up_grown", "new")
}

// scripted is a session-era upstream that answers with the given results, as they stand.
func scripted(t *testing.T, results map[string]string, seen chan<- *http.Request) string {
	results["initialize"] = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{}}}`
	return entryOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := rawjson.Parse(body)
		result, known := results[m.Text("method")]
		if m.Text("method") == "tools/call" && seen != nil {
			seen <- r
		}
		if !known {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.Get("id"), strings.ReplaceAll(result, "PARAMS", string(m.Get("params"))))
	}))
}

func TestPayloadsStayBytes(t *testing.T) {
	const schema = `{"type":"object","properties":{"z":{"maximum":18446744073709551615},"a":{}},"x-vendor":1.50}`
	seen := make(chan *http.Request, 1)
	g := serve(t, "services: {up: "+scripted(t, map[string]string{
		"tools/list": `{"tools":[{"name":"t","inputSchema":` + schema + `,"future":[1]}]}`,
		"tools/call": `{"future":true,"content":[{"type":"hologram","n":9007199254740993}],"structuredContent":PARAMS,"_meta":{"k":1}}`,
	}, seen)+"}")
	contains(t, g.post("/mcp", "tools/list", "", ""), `{"name":"service_up__task_t","inputSchema":`+schema+`,"future":[1]}`)
	contains(t, g.post("/mcp/up", "tools/call", "t", `"arguments":{"z":9007199254740993,"a":1.0},`, "Authorization", "Bearer mine", "Cookie", "c"),
		`{"future":true,"content":[{"type":"hologram","n":9007199254740993}]`, `"arguments":{"z":9007199254740993,"a":1.0}`, `"_meta":{"k":1,`)
	if header := receive(t, seen).Header; header.Get("Authorization")+header.Get("Cookie") != "" {
		t.Errorf("the caller's headers went upstream: %v", header)
	}
}

func TestBadDefinitionCostsOnlyItsTool(t *testing.T) {
	g := serve(t, "gateway: {naming: short}\nservices: {up: "+scripted(t, map[string]string{"tools/list": `{"tools":[7,{"title":"nameless"},
		{"name":"list","inputSchema":{"type":"array"}},{"name":"odd","description":null,"inputSchema":true},
		{"name":"has space/` + strings.Repeat("long", 30) + `"},{"name":"good","inputSchema":{"type":"object","required":true}}]}`}, nil)+"}")
	list, err := g.connect("/mcp", oldEra).ListTools(t.Context(), nil)
	check(t, err)
	var got []string
	for _, tool := range list.Tools {
		if strings.HasPrefix(tool.Name, "up_") {
			got = append(got, fmt.Sprint(tool.Name, " ", tool.InputSchema))
		}
	}
	want := []string{"up_odd map[type:object]", "up_has_space_longlonglonglonglonglonglonglonglonglonglo_dcb3b376 map[type:object]", "up_good map[type:object]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBareValueIsWrappedToMatchItsSchema(t *testing.T) {
	primes := func(context.Context, struct{}) ([]int, error) { return []int{2, 3}, nil }
	g := serve(t, "name: a", tool.NewApp("math", tool.Func(primes, "Primes.", tool.Name("primes"))))
	contains(t, g.post("/mcp/math", "tools/list", "", ""), `"outputSchema":{"type":"object","properties":{"result":{`)
	contains(t, g.post("/mcp/math", "tools/call", "primes", ""), `"structuredContent":{"result":[2,3]}`)
}

func TestServicesThatShareAURIStayApart(t *testing.T) {
	g := serve(t, "services: {a: "+overHTTP(t, newEra)+", b: "+overHTTP(t, oldEra)+"}")
	contains(t, g.post("/mcp", "resources/list", "", ""), `"uri":"test://notes"`, `"uri":"toolfab://b/test://notes"`)
	read, err := g.connect("/mcp/", newEra).ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "toolfab://b/test://items/1"})
	check(t, err)
	contains(t, read.Contents[0].Text, "text of test://items/1")
}

func TestQuestionOnSharedStreamIsNeverGuessed(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(oldEra, "")+"}")
	first, second := g.connect("/mcp/up", newEra), g.connect("/mcp/up", newEra)
	waiting := first.begin(t.Context(), "wait")
	second.want("ask", "decline <nil>")
	second.want("release", "done")
	receive(t, waiting)
	second.want("ask", "accept Ada")
}

func TestIsolatedCallersHaveTheirOwnState(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(oldEra, "isolation: caller, max_sessions: 2")+"}")
	first, second := g.connect("/mcp/up", oldEra), g.connect("/mcp/up", oldEra)
	first.want("count", "1")
	first.want("count", "2")
	second.want("count", "1")
	waiting := first.begin(t.Context(), "wait")
	second.want("ask", "accept Ada")
	third := g.connect("/mcp/up", oldEra)
	third.want("count", "1") // in place of the second, which is idle
	busy := third.begin(t.Context(), "wait")
	contains(t, second.call("count"), "max_sessions")
	third.want("release", "done")
	receive(t, busy)
	first.want("release", "done")
	receive(t, waiting)
	second.want("count", "1") // in place of the third, which has been idle longest
	first.want("count", "3")
}

func TestQuestionAfterAnotherSessionGaveUpIsNeverGuessed(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(oldEra, "")+"}")
	first, second := g.connect("/mcp/up", oldEra), g.connect("/mcp/up", oldEra)
	waiting, cancel := context.WithCancel(t.Context())
	first.begin(waiting, "wait")
	cancel()
	first.want("await_cancel", "cancelled")
	second.want("ask", "decline <nil>")
	first.want("ask", "accept Ada")
}
