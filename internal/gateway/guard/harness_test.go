package guard_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

const (
	stateless = "2026-07-28"
	sessions  = "2025-11-25"
)

// An upstream is an MCP server that records what reaches it.
type upstream struct {
	*sdk.Server
	url string

	mu       sync.Mutex
	received []string
	headers  []http.Header
}

func newUpstream(t *testing.T) *upstream {
	u := &upstream{Server: testserver.New()}
	u.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if slices.Contains([]string{"tools/call", "prompts/get", "resources/read", "completion/complete"}, method) {
				u.mu.Lock()
				u.received, u.headers = append(u.received, string(rawjson.Marshal(req.GetParams()))), append(u.headers, req.GetExtra().Header)
				u.mu.Unlock()
			}
			return next(ctx, method, req)
		}
	})
	server := httptest.NewServer(testserver.Handler(u.Server, true))
	t.Cleanup(server.Close)
	u.url = server.URL
	return u
}

// take returns what was received since the last take.
func (u *upstream) take() (received []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	received, u.received = u.received, nil
	return received
}

// A site is a folder with an inventory whose service net is the upstream.
type site struct {
	*upstream
	t    *testing.T
	path string
}

func newSite(t *testing.T, gateway string) *site {
	s := &site{upstream: newUpstream(t), t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	s.write(gateway)
	return s
}

// write puts the lines of gateway from line 3 on.
func (s *site) write(gateway string) {
	text := fmt.Sprintf("services: {net: {url: %q}}\ngateway:%s\n  naming: short\n", s.url, gateway)
	check(s.t, os.WriteFile(s.path, []byte(text), 0o600))
}

type gateway struct {
	*node.Node
	t   testing.TB
	url string
}

func (s *site) start() *gateway { return start(s.t, s.path) }

func start(t testing.TB, path string) *gateway {
	inv, err := inventory.Load(path)
	check(t, err)
	n, err := node.Start(t.Context(), node.Options{Inventory: inv})
	check(t, err)
	t.Cleanup(n.Close)
	check(t, n.Settle(t.Context()))
	url, err := n.Listen("127.0.0.1:0")
	check(t, err)
	return &gateway{n, t, url}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (g *gateway) tokens() *auth.Tokens {
	store, err := auth.OpenTokens(g.Broker())
	check(g.t, err)
	g.t.Cleanup(store.Close)
	return store
}

func (g *gateway) token(user string, groups ...string) string {
	secret := auth.NewToken()
	_, err := g.tokens().Add(g.t.Context(), secret, user, groups, 0)
	check(g.t, err)
	return secret
}

// http sends a request to a route and returns the status and body.
func (g *gateway) http(method, path, bearer, body string, header ...string) (int, string) {
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, strings.NewReader(body))
	check(g.t, err)
	header = append(header, "Authorization", "Bearer "+bearer, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	check(g.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(g.t, err)
	return resp.StatusCode, string(text)
}

// events stops the gateway and summarises its audit log.
func (g *gateway) events() (lines []string) {
	g.Close()
	for e, err := range audit.FilesOf(g.Inventory()).Events() {
		check(g.t, err)
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(e.User, e.Tool, e.Outcome, e.Rule, e.Approver, string(e.Arguments))), " "))
	}
	return lines
}

// A client is one caller at one door.
type client struct {
	*mcp.Client
	t      testing.TB
	prefix string // of the published names
}

const canAnswer = `{"elicitation":{}}`

// connect goes through a path, or through stdio if that is "".
func (g *gateway) connect(t testing.TB, path, protocol, bearer string) client {
	config := mcp.ClientConfig{Protocol: protocol, Capabilities: []byte(canAnswer)}
	if path == "" {
		t.Setenv(auth.TokenVariable, bearer)
		near, far := net.Pipe()
		var serving sync.WaitGroup
		serving.Go(func() { _ = cmp.Or(g.ServeStdio(t.Context(), far, far), far.Close()) })
		t.Cleanup(serving.Wait)
		config.Pipe = near
	} else {
		config.URL, config.Header = g.url+path, http.Header{"Authorization": {"Bearer " + bearer}}
	}
	c, err := mcp.Connect(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	if path == "/mcp/net" {
		return client{c, t, ""}
	}
	return client{c, t, "net_"}
}

// do runs a request to its end, answering any question with the name.
func (c client) do(ctx context.Context, req service.Request, name string) string {
	if req.Method = cmp.Or(req.Method, service.CallTool); req.Method != service.ReadResource {
		req.Name = c.prefix + req.Name
	}
	req.Capabilities = []byte(canAnswer)
	var ask service.Ask = func(context.Context, service.Question) (json.RawMessage, error) {
		return fmt.Appendf(nil, `{"action":"accept","content":{"name":%q}}`, name), nil
	}
	reply, err := service.Converse(ctx, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		return c.Call(ctx, req, ask)
	}, &req, ask)
	switch {
	case err != nil:
		return fmt.Sprint("error ", service.AsError(err).Code, ": ", err)
	case reply.Failed():
		return "failed: " + reply.Text()
	}
	return string(reply.Result.JSON())
}

func (c client) call(name, args string) string {
	return c.do(c.t.Context(), service.Request{Name: name, Args: []byte(args)}, "Ada")
}

func (c client) lists(name string) bool {
	tools, err := c.Tools(c.t.Context())
	check(c.t, err)
	return slices.ContainsFunc(tools, func(t *service.Tool) bool { return t.Name == c.prefix+name })
}

func want(t testing.TB, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("got  %s\nwant %s", got, part)
	}
}

func wantLines(t testing.TB, got []string, lines ...string) {
	t.Helper()
	if !slices.Equal(got, lines) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}
