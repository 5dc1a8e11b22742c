//go:build unix

package manual

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

// TestMain puts Toolfab on the scripts' path, with stand-ins for the other
// programs that the pages name.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"toolfab": func() { toolfab.Main() },
		"fastmcp": func() { check(newServer().Run(context.Background(), &mcp.StdioTransport{})) },
		"npx":     func() { check(newFileServer().Run(context.Background(), &mcp.StdioTransport{})) },
		"browser": func() { check(testserver.Visit(os.Args[1])) },
		"curl":    curl,
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// setScene gives a script a home, the server at $OPEN and behind OAuth at
// $PRIVATE, a free $PORT, and the checkout at $ROOT with Go's caches.
func setScene(env *testscript.Env) error {
	handler := testserver.Handler(newServer(), true)
	open, private := httptest.NewServer(handler), testserver.NewIssuer(handler)
	env.Defer(open.Close)
	env.Defer(private.Close)
	sockets := must(os.MkdirTemp("", "run")) // their paths must be short
	env.Defer(func() { os.RemoveAll(sockets) })
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	defer free.Close()
	for name, value := range map[string]string{
		"OPEN": open.URL + "/mcp", "PRIVATE": private.URL + "/mcp", "PORT": fmt.Sprint(free.Addr().(*net.TCPAddr).Port), "ROOT": must(filepath.Abs(root)),
		"HOME": filepath.Join(env.WorkDir, "home"), "XDG_RUNTIME_DIR": sockets,
		"BROWSER": "browser", "TOOLFAB_KEYRING": "off", "GORACE": "atexit_sleep_ms=0",
	} {
		env.Setenv(name, value)
	}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS"} {
		env.Setenv(name, strings.TrimSpace(string(must(exec.Command("go", "env", name).Output()))))
	}
	return nil
}

// newServer has the tools that the pages call. Each returns its name and arguments.
func newServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "manual"}, nil)
	const text, number = `{"type":"string"}`, `{"type":"integer"}`
	for _, t := range []struct{ name, description, properties string }{
		{"greet", "Greet someone.", `"name":` + text + `,"loud":{"type":"boolean","default":false}},"required":["name"],"$defs":{`},
		{"add", "Add two numbers.", `"a":` + number + `,"b":` + number},
		{"create_item", "Create an item.", `"name":` + text + `,"tags":{"type":"array"}`},
		{"search", "Find items.", `"query":` + text + `,"limit":` + number},
		{"get_forecast", "Tell the weather.", `"city":` + text},
		{"navigate", "Open a page.", `"url":` + text},
		{"screenshot", "Picture the page.", ""},
		{"cli", "Show a router's routing table or other state.", `"host":` + text + `,"command":` + text},
		{"cfg", "Configure a router.", `"host":` + text},
		{"backup", "Save the routers' configuration.", ""},
	} {
		addEcho(s, t.name, t.description, t.properties)
	}
	s.AddResource(&mcp.Resource{URI: "resource://docs/readme", Name: "readme"}, func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "Read me."}}}, nil
	})
	s.AddPrompt(&mcp.Prompt{Name: "summarize", Arguments: []*mcp.PromptArgument{{Name: "topic"}}}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Summarize " + req.Params.Arguments["topic"]}}}}, nil
	})
	return s
}

// newFileServer has those tools of MCP's reference file server that the tutorial names.
func newFileServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	for _, name := range []string{"read_text_file", "write_file", "edit_file", "move_file"} {
		addEcho(s, name, "Use a file.", `"path":{"type":"string"},"content":{"type":"string"}`)
	}
	return s
}

func addEcho(s *mcp.Server, name, description, properties string) {
	def := &mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)}
	s.AddTool(def, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		content := []mcp.Content{&mcp.TextContent{Text: name + " " + string(req.Params.Arguments)}}
		if name == "screenshot" {
			content = append(content, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("pixels")})
		}
		return &mcp.CallToolResult{Content: content}, nil
	})
}

// curl takes a URL, --json and -H, so that the tests need only Go.
func curl() {
	flags := pflag.NewFlagSet("curl", pflag.ExitOnError)
	body, headers := flags.String("json", "", ""), flags.StringArrayP("header", "H", nil, "")
	check(flags.Parse(os.Args[1:]))
	req := must(http.NewRequest(http.MethodGet, flags.Arg(0), strings.NewReader(*body)))
	if *body != "" {
		req.Method, *headers = http.MethodPost, append(*headers, "Content-Type: application/json")
	}
	for _, header := range *headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := http.DefaultClient.Do(req)
	check(err)
	defer resp.Body.Close()
	must(io.Copy(os.Stdout, resp.Body))
}
