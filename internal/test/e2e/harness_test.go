package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
	"github.com/toolfab/toolfab/tool"
)

const (
	oldEra = "2025-11-25"
	newEra = "2026-07-28"
	// waitTimeout only turns a hang into a failure.
	waitTimeout = 30 * time.Second
)

func TestMain(m *testing.M) {
	defer lockIfAsked().Close()
	testserver.ServeIfAsked()
	spillIfAsked()
	m.Run()
}

// overStdio is the inventory entry of a test server process, plus more keys.
func overStdio(era, more string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("{command: %q, args: [%s], protocol: %q, %s}", self, testserver.Flag, era, more)
}

func overHTTP(t *testing.T, era string) string {
	return entryOf(t, testserver.Handler(testserver.New(), era == newEra))
}

func entryOf(t *testing.T, h http.Handler) string {
	upstream := httptest.NewServer(h)
	t.Cleanup(upstream.Close)
	return fmt.Sprintf("{url: %q}", upstream.URL)
}

type gateway struct {
	*node.Node
	t         *testing.T
	url, path string
}

// serve starts a gateway and waits for its services.
func serve(t *testing.T, text string, apps ...tool.App) *gateway {
	t.Helper()
	g := launch(t, text, apps...)
	check(t, g.Settle(t.Context()))
	return g
}

func launch(t *testing.T, text string, apps ...tool.App) *gateway {
	t.Helper()
	g := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	g.start(text, node.Options{Apps: apps})
	var err error
	g.url, err = g.Listen("127.0.0.1:0")
	check(t, err)
	return g
}

func (g *gateway) start(text string, options node.Options) {
	g.write(text)
	var err error
	options.Inventory, err = inventory.Load(g.path)
	check(g.t, err)
	g.Node, err = node.Start(g.t.Context(), options)
	check(g.t, err)
	g.t.Cleanup(func() { g.Shutdown(g.t.Context()) })
}

func (g *gateway) write(text string) { check(g.t, os.WriteFile(g.path, []byte(text), 0o600)) }

// await waits until the merged list does or does not have a tool.
func (g *gateway) await(name string, listed bool) {
	g.t.Helper()
	changes, stop := service.Changes(g.Publisher().Watch)
	defer stop()
	for (g.Publisher().View(publish.Merged, service.Caller{}).Find(publish.Tools, name) != nil) != listed {
		receive(g.t, changes)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %s in %.600s", want, got)
		}
	}
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(waitTimeout):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// A client is the SDK's, with what it is told on channels.
type client struct {
	*mcp.ClientSession
	t                          *testing.T
	progress, changed, updated chan string
}

func (g *gateway) connect(path, era string) *client {
	g.t.Helper()
	return connect(g.t, &mcp.StreamableClientTransport{Endpoint: g.url + path, MaxRetries: -1}, era)
}

func connect(t *testing.T, transport mcp.Transport, era string) *client {
	t.Helper()
	c := &client{t: t, progress: make(chan string, 256), changed: make(chan string, 256), updated: make(chan string, 256)}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			c.progress <- fmt.Sprint(r.Params.ProgressToken, " ", r.Params.Message)
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.changed <- "tools" },
		ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { c.updated <- r.Params.URI },
	}).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: era})
	check(t, err)
	t.Cleanup(func() { c.Close() })
	if got := c.InitializeResult().ProtocolVersion; got != era {
		t.Fatalf("asked for %s and got %s", era, got)
	}
	return c
}

// try returns a tool's text, or the error's.
func (c *client) try(ctx context.Context, name, args string) string {
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args), Meta: mcp.Meta{"progressToken": "mine"}})
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func (c *client) call(name string) string { return c.try(c.t.Context(), name, "{}") }

func (c *client) want(name, want string) {
	c.t.Helper()
	if got := c.call(name); got != want {
		c.t.Errorf("%s gave %q, want %q", name, got, want)
	}
}

// begin starts a call to wait, and returns once the upstream runs it.
func (c *client) begin(ctx context.Context, name string) <-chan string {
	c.t.Helper()
	done := make(chan string, 1)
	go func() { done <- c.try(ctx, name, "{}") }()
	if got := receive(c.t, c.progress); got != "mine waiting" {
		c.t.Errorf("progress is %q", got)
	}
	return done
}

// send makes a plain HTTP request. Headers are pairs of name and value.
func (g *gateway) send(method, path, body string, headers ...string) (int, string, http.Header) {
	g.t.Helper()
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, strings.NewReader(body))
	check(g.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	resp, err := http.DefaultTransport.RoundTrip(req)
	check(g.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(g.t, err)
	return resp.StatusCode, string(text), resp.Header
}

const statelessMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

// post makes a stateless request, whose params, if any, end in a comma.
func (g *gateway) post(path, method, name, params string, headers ...string) string {
	g.t.Helper()
	if name != "" {
		params = fmt.Sprintf(`"name":%q,%s`, name, params)
	}
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s%s}}`, method, params, statelessMeta)
	_, text, _ := g.send(http.MethodPost, path, body, append([]string{"Mcp-Protocol-Version", newEra, "Mcp-Method", method, "Mcp-Name", name}, headers...)...)
	return text
}

func (g *gateway) initialize(path string, headers ...string) string {
	g.t.Helper()
	_, _, header := g.send(http.MethodPost, path, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`, headers...)
	return header.Get("Mcp-Session-Id")
}

func closedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// serveWithWorker starts a gateway, and a worker that hosts its service up.
func serveWithWorker(t *testing.T, gatewayText, workerText string) (*gateway, *node.Node) {
	t.Helper()
	address := closedAddress(t)
	g := serve(t, fmt.Sprintf("broker: {listen: %q, token: a-token-for-this-test}\n%s", address, gatewayText))
	far := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	far.start(fmt.Sprintf("name: far\nbroker: {url: \"nats://%s\", token: a-token-for-this-test}\n%s", address, workerText), node.Options{WorkerOnly: true})
	changes, stop := service.Changes(g.Publisher().Watch)
	defer stop()
	for len(g.Publisher().View("up", service.Caller{}).Entries(publish.Tools)) == 0 {
		receive(t, changes)
	}
	return g, far.Node
}
