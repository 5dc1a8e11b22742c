package builtin_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

var binary = flag.String("toolfab", "", "the binary for BenchmarkScriptStart, which else builds one")

func dial(b *testing.B, transport mcp.Transport) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(b.Context(), transport, nil)
	check(b, err)
	b.Cleanup(func() { session.Close() })
	return session
}

// callText returns a result's text, which is what a host gives its model.
func callText(b *testing.B, session *mcp.ClientSession, name string, args json.RawMessage) string {
	result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: name, Arguments: args})
	check(b, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		b.Fatal(text)
	}
	return text
}

// BenchmarkScriptContext reports the bytes that a script puts into the context,
// as a share of those of direct calls, to find three of 500 records. Both count
// arguments and answers, and the script also its tool's definition. The target
// is at most 0.05.
func BenchmarkScriptContext(b *testing.B) {
	type order struct {
		ID       int    `json:"id"`
		Customer string `json:"customer"`
		Status   string `json:"status"`
		Placed   string `json:"placed"`
		Address  string `json:"address"`
		Cents    int    `json:"cents"`
	}
	type paging struct {
		Page int `json:"page"`
	}
	const pages, perPage = 10, 50
	list := tool.Func(func(_ context.Context, in paging) (orders []order, _ error) {
		for id := in.Page * perPage; id < (in.Page+1)*perPage; id++ {
			orders = append(orders, order{id, fmt.Sprintf("customer-%d@example.com", id), "shipped", "2026-01-31T10:00:00Z", fmt.Sprintf("%d Harbour Road", id), id * 37})
		}
		return orders, nil
	}, "List a page of orders.", tool.Name("list_orders"))
	inv := inventory.Default()
	inv.Gateway.Scripts = true
	n, err := node.Start(b.Context(), node.Options{Inventory: inv, Apps: []tool.App{tool.NewApp("shop", list)}})
	check(b, err)
	b.Cleanup(n.Close)
	url, err := n.Listen("127.0.0.1:0")
	check(b, err)
	session := dial(b, &mcp.StreamableClientTransport{Endpoint: url + "/mcp"})

	direct, definition := 0, 0
	for page := range pages {
		args := rawjson.Marshal(paging{page})
		direct += len(args) + len(callText(b, session, "list_orders", args))
	}
	for t, err := range session.Tools(b.Context(), nil) {
		if check(b, err); t.Name == "run_script" {
			definition = len(rawjson.Marshal(t))
		}
	}
	args := rawjson.Marshal(map[string]string{"code": `const all = [];
for (let page = 0; page < 10; page++) all.push(...await call_tool("list_orders", {page}));
return all.sort((a, b) => b.cents - a.cents).slice(0, 3);`})
	var answer string
	for b.Loop() {
		answer = callText(b, session, "run_script", args)
	}
	if found, _ := rawjson.Elements([]byte(answer)); len(found) != 3 {
		b.Fatal(answer)
	}
	b.ReportMetric(float64(definition+len(args)+len(answer))/float64(direct), "script/direct")
}

// BenchmarkScriptStart reports a client's call of an empty script as a multiple
// of running toolfab --version. The target is at most 2.
func BenchmarkScriptStart(b *testing.B) {
	dir, program := b.TempDir(), *binary
	if program == "" {
		program = filepath.Join(dir, "toolfab.exe")
		if out, err := exec.Command("go", "build", "-o", program, "github.com/toolfab/toolfab/cmd/toolfab").CombinedOutput(); err != nil {
			b.Fatal(err, string(out))
		}
	}
	path := filepath.Join(dir, "inventory.yaml")
	check(b, os.WriteFile(path, []byte("gateway: {scripts: true}"), 0o600))
	session := dial(b, &mcp.CommandTransport{Command: exec.Command(program, "serve", "--stdio", "-i", path)})
	var scripts, versions time.Duration
	for b.Loop() {
		began := time.Now()
		callText(b, session, "run_script", []byte(`{"code":""}`))
		between := time.Now()
		check(b, exec.Command(program, "--version").Run())
		scripts, versions = scripts+between.Sub(began), versions+time.Since(between)
	}
	b.ReportMetric(float64(scripts)/float64(versions), "script/version")
	b.ReportMetric(scripts.Seconds()*1000/float64(b.N), "ms/script")
}
