package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/node"
)

// replicas starts two gateways on one broker, which know of each other.
func replicas(t *testing.T, text string) (a, b *gateway) {
	join := hub(t, newDepot())
	a, b = join(text), join(text)
	for _, g := range []*gateway{a, b} {
		g.Jobs().Registry().RollCall()
		check(t, g.Jobs().Registry().Settled(t.Context()))
	}
	return a, b
}

// roundRobin is a proxy that sends each request to the next gateway.
func roundRobin(t *testing.T, gateways ...*gateway) *gateway {
	var turn atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(gateways[int(turn.Add(1))%len(gateways)].url)
			r.SetURL(target)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(proxy.Close)
	return &gateway{t: t, url: proxy.URL}
}

func (g *gateway) ping(session string, headers ...string) int {
	status, _, _ := g.send(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, append(headers, "Mcp-Session-Id", session)...)
	return status
}

func TestSessionNeedsNoAffinity(t *testing.T) {
	t.Parallel()
	d := newDepot()
	join := hub(t, d)
	const text = "gateway: {naming: short}"
	front := roundRobin(t, join(text), join(text))
	// An answer that is larger than the broker's messages.
	name := strings.Repeat("A", 3<<19)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": name}}, nil
		},
	}).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: front.url + "/mcp", MaxRetries: -1}, &mcp.ClientSessionOptions{ProtocolVersion: oldEra})
	check(t, err)
	defer session.Close()
	c := &client{ClientSession: session, t: t}
	for range 2 {
		contains(t, c.call("depot_sign"), name)
		ctx, cancel := context.WithCancel(t.Context())
		go c.try(ctx, "depot_load", "{}")
		receive(t, d.started)
		cancel()
		receive(t, d.stopped)
	}
}

func TestSessionIsItsUsersAndEndsEverywhere(t *testing.T) {
	t.Parallel()
	a, b := replicas(t, "limits: {sessions: 4}\ngateway: {naming: short, auth: {tokens: true}}")
	alice, bob := a.bearer("alice"), a.bearer("bob")
	session := a.initialize("/mcp", alice...)
	for range 10 {
		a.initialize("/mcp", bob...)
	}
	forged := strings.Replace(session, ".", "A.", 1)
	if got := fmt.Sprint(b.ping(session, bob...), b.ping(forged, alice...), b.ping(session, alice...), a.ping(session, alice...), b.ping(session, bob...)); got != "404 404 200 200 404" {
		t.Errorf("got %s", got)
	}
	b.expect("DELETE /mcp", "", http.StatusNoContent, "", append(alice, "Mcp-Session-Id", session)...)
	if got := fmt.Sprint(a.ping(session, alice...), b.ping(session, alice...)); got != "404 404" {
		t.Errorf("after its end, got %s", got)
	}
}

func TestSubscriptionFollowsTheSessionsStream(t *testing.T) {
	t.Parallel()
	notes, _ := notesServer()
	a, b := replicas(t, "gateway: {naming: short}\nservices: {up: "+entryOf(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return notes }, nil))+"}")
	session := []string{"Mcp-Session-Id", a.initialize("/mcp/up")}
	listen := func(g *gateway) <-chan string {
		return agent{gateway: g, scope: "/mcp/up"}.stream(http.MethodGet, "", session...)
	}
	awaitUpdate := func(stream <-chan string) {
		for line := ""; !strings.Contains(line, "resources/updated"); {
			line = receive(t, stream)
		}
	}
	stream := listen(b)
	a.expect("POST /mcp/up", `{"jsonrpc":"2.0","id":1,"method":"resources/subscribe","params":{"uri":"`+notesURI+`"}}`, http.StatusOK, `"result"`, session...)
	check(t, notes.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: notesURI}))
	awaitUpdate(stream)
	b.Shutdown(t.Context())
	awaitUpdate(listen(a)) // for what it may have missed
}

func TestSessionOutlivesARestart(t *testing.T) {
	t.Parallel()
	g := serve(t, "")
	kept, ended := g.initialize("/mcp"), g.initialize("/mcp")
	_, _, header := g.send(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"experimental":{"a":"`+strings.Repeat("x", 8<<10)+`"}}}}`)
	large := header.Get("Mcp-Session-Id")
	g.expect("DELETE /mcp", "", http.StatusNoContent, "", "Mcp-Session-Id", ended)
	restart := func(text string) {
		g.Shutdown(t.Context())
		g.start(text, node.Options{})
		var err error
		g.url, err = g.Listen("127.0.0.1:0")
		check(t, err)
	}
	restart("")
	if got := fmt.Sprint(g.ping(kept), g.ping(large), g.ping(ended), len(large) < 1<<10); got != "200 200 404 true" {
		t.Errorf("got %s", got)
	}
	restart("limits: {session_idle: 1ms}")
	if got := g.ping(kept); got != http.StatusNotFound {
		t.Errorf("an idle session got %d", got)
	}
}

func TestRateLimitHoldsAcrossGateways(t *testing.T) {
	t.Parallel()
	const limit, text = 100, "gateway: {naming: short, tools: {rate_limits: [{service: depot, calls: 100, per: 1000h}]}}"
	allowed := func(g *gateway) (calls int) {
		for ; calls <= limit; calls++ {
			if status, _, _ := g.send(http.MethodPost, "/api/depot/crates", "{}"); status == http.StatusTooManyRequests {
				break
			}
		}
		return calls
	}
	join := hub(t, newDepot())
	a, b := join(text), join(text)
	// A few calls may pass before a report arrives.
	if first, second, late := allowed(a), allowed(b), allowed(join(text)); first != limit || second+late > limit/2 {
		t.Errorf("the gateways allowed %d, %d and %d calls", first, second, late)
	}
}

func TestGatewayAnswersToItsHosts(t *testing.T) {
	t.Parallel()
	g := serve(t, "gateway: {hosts: [Toolfab.tools.svc]}")
	g.expect("GET /api/fastmcp/get_tools", "", http.StatusOK, "", "Host", "toolfab.tools.svc:8001")
	g.expect("GET /api/fastmcp/get_tools", "", http.StatusForbidden, "gateway.hosts", "Host", "tools.svc")
}
