package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/gateway/console"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/rest"
	"github.com/toolfab/toolfab/internal/gateway/sso"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Listen serves HTTP until Shutdown, at an address or else at the inventory's.
// It returns the gateway's URL, with no path.
func (n *Node) Listen(address string) (string, error) {
	n.lifecycle.Lock()
	defer n.lifecycle.Unlock()
	if n.stopping.Load() {
		return "", errors.New("cannot listen after Close: start the inventory again")
	}
	settings := n.Inventory().Gateway
	settings.Listen = cmp.Or(address, settings.Listen)
	signIn, err := n.signIn(settings)
	if err != nil {
		return "", err
	}
	ready := func() bool { return n.host.Settled() && !n.stopping.Load() }
	g, err := gateway.Listen(gateway.Config{Settings: settings, Limits: n.Inventory().Limits, Memory: n.memory, Hits: n.hits, SignIn: signIn, IsScrape: n.auth.IsScrape, Ready: ready, Health: n.health, Log: n.log})
	if err != nil {
		return "", err
	}
	n.routes(g)
	n.markUsed()
	n.url.Store(new(g.URL()))
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := g.Serve(); err != nil {
			n.log.Error("the gateway has stopped listening", "error", err)
		}
	})
	n.onShutdown(func(ctx context.Context) {
		n.door.Drain()
		g.Shutdown(ctx)
		serving.Wait()
	})
	return g.URL(), nil
}

// ServeStdio serves one MCP client until its input or the context ends.
func (n *Node) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return n.serveStdio(ctx, in, out, publish.Merged)
}

// ServeToolset is ServeStdio for one of the inventory's toolsets.
func (n *Node) ServeToolset(ctx context.Context, in io.Reader, out io.Writer, name string) error {
	return n.serveStdio(ctx, in, out, publish.ToolsetScope(name))
}

func (n *Node) serveStdio(ctx context.Context, in io.Reader, out io.Writer, scope publish.Scope) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, caller, err := n.stdioCaller(ctx)
	if err != nil {
		return err
	}
	n.markUsed()
	return n.door.ServeStdio(ctx, in, out, scope, caller)
}

// markUsed lets token create tell this state folder from one that was named by mistake.
func (n *Node) markUsed() {
	if !n.standalone() {
		_ = inventory.MarkUsed(n.Inventory().StateDir) // without the mark, that command only warns
	}
}

// routes lists every HTTP route but the probes. Door requires sign-in, and Public does not.
func (n *Node) routes(g *gateway.Gateway) {
	for _, pattern := range []string{"/mcp", "/mcp/{$}", "/mcp/{service}", "/mcp/{service}/{$}"} {
		g.Door(pattern, func(w http.ResponseWriter, r *http.Request, caller service.Caller) {
			n.door.ServeHTTP(w, r, n.publisher.ScopeAt(r.PathValue("service")), caller)
		})
	}
	g.Public("GET "+auth.MetricsPath, n.auth.GuardMetrics(n.metrics))

	for _, pattern := range []string{auth.MetadataPath, auth.MetadataPath + "/"} {
		g.Public("GET "+pattern, http.HandlerFunc(n.auth.ServeMetadata))
	}
	if n.broker != nil {
		g.Public("GET "+browser.CallbackPath, http.HandlerFunc(n.site.ServeCallback))
		for pattern, handler := range n.sso.Routes() {
			g.Public(pattern, handler)
		}
		g.Door("GET "+sso.TokensPath, n.sso.ServeTokens)
		g.Door("POST "+sso.TokensPath, n.sso.ServeNewToken)
		g.Door("POST "+sso.TokensPath+"/{id}/delete", n.sso.ServeDeleteToken)
	}
	n.accountRoutes(g)
	if desk := n.guard.Approvals(); desk != nil {
		g.Door("GET "+approval.Path, desk.ServeList)
		g.Door("GET "+approval.Path+"/{id}", desk.ServeOne)
		g.Door("POST "+approval.Path+"/{id}/approve", desk.ServeDecision(approval.Approved))
		g.Door("POST "+approval.Path+"/{id}/deny", desk.ServeDecision(approval.Denied))
	}

	door := rest.New(n.publisher, n.Inventory().Limits, func() inventory.Gateway { return n.Inventory().Gateway })
	g.Door(rest.CallPattern, door.Call)
	g.Door(rest.OpenAPIPattern, door.OpenAPI)

	c := console.New(console.Config{Publisher: n.publisher, Services: n.services, Guard: n.guard, Auth: n.auth, Control: n.control(), Jobs: n.jobs})
	n.onShutdown(func(context.Context) { c.Close() })
	g.Public(console.PagePattern, c)
	g.Public(console.DataPattern, c)
}
