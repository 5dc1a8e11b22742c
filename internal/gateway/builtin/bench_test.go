package builtin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkSearchTools reports the SDK client's call to search_tools as a share
// of its listing the same 10,000 tools from the same gateway. The target is at
// most 0.1. The index is built when a client connects, so two first searches are
// reported apart: one after a pause, as an agent's is, and one at once, which
// waits for the index.
func BenchmarkSearchTools(b *testing.B) {
	type arguments struct {
		ID string `json:"id" description:"Which record to use."`
	}
	tools := make([]*tool.Tool, 10_000)
	for i := range tools {
		tools[i] = tool.Func(func(context.Context, arguments) (string, error) { return "", nil },
			fmt.Sprintf("Fetch a record of kind%d from region%d, with its history.", i%500, i%37), tool.Name(fmt.Sprintf("get_record_%d", i)))
	}
	inv := inventory.Default()
	inv.Gateway.Search = true
	start := func() (url string) {
		n, err := node.Start(b.Context(), node.Options{Inventory: inv, Apps: []tool.App{tool.NewApp("many", tools...)}})
		check(b, err)
		b.Cleanup(n.Close)
		url, err = n.Listen("127.0.0.1:0")
		check(b, err)
		return url
	}
	connect := func(url string) *mcp.ClientSession {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(b.Context(), &mcp.StreamableClientTransport{Endpoint: url}, nil)
		check(b, err)
		b.Cleanup(func() { session.Close() })
		return session
	}
	search := func(session *mcp.ClientSession) time.Duration {
		began := time.Now()
		result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: "search_tools", Arguments: json.RawMessage(`{"query":"fetch the history of kind7 records"}`)})
		if err != nil || result.IsError {
			b.Fatal(result, err)
		}
		return time.Since(began)
	}

	url := start()
	patient := connect(start() + "/mcp")
	hasty := connect(url + "/mcp")
	atOnce := search(hasty)
	lister := connect(url + "/mcp/many")
	began := time.Now()
	for _, err := range lister.Tools(b.Context(), nil) {
		check(b, err)
	}
	listing := time.Since(began)
	first := search(patient)
	for b.Loop() {
		search(patient)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(listing), "search/list")
	b.ReportMetric(float64(first)/float64(listing), "first/list")
	b.ReportMetric(float64(atOnce)/float64(listing), "first-at-once/list")
}
