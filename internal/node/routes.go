package node

import (
	"context"
	"net/http"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/console"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/rest"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// routes lists every HTTP route but the probes. Door requires sign-in, and Public does not.
func (n *Node) routes(g *gateway.Gateway) {
	for _, pattern := range []string{"/mcp", "/mcp/{$}", "/mcp/{service}", "/mcp/{service}/{$}"} {
		g.Door(pattern, func(w http.ResponseWriter, r *http.Request, caller service.Caller) {
			n.door.ServeHTTP(w, r, publish.Scope(r.PathValue("service")), caller)
		})
	}
	g.Public("GET "+auth.MetricsPath, n.auth.GuardMetrics(n.metrics))

	for _, pattern := range []string{auth.MetadataPath, auth.MetadataPath + "/"} {
		g.Public("GET "+pattern, http.HandlerFunc(n.auth.ServeMetadata))
	}
	if desk := n.guard.Approvals(); desk != nil {
		g.Door("GET "+approval.Path, desk.ServeList)
		g.Door("POST "+approval.Path+"/{id}/approve", desk.ServeDecision(approval.Approved))
		g.Door("POST "+approval.Path+"/{id}/deny", desk.ServeDecision(approval.Denied))
	}

	door := rest.New(n.publisher, n.Inventory().Limits, func() inventory.Gateway { return n.Inventory().Gateway })
	g.Door(rest.CallPattern, door.Call)
	g.Door(rest.OpenAPIPattern, door.OpenAPI)

	c := console.New(console.Config{Publisher: n.publisher, Services: n.services, Guard: n.guard, Auth: n.auth, Jobs: n.jobs})
	n.onShutdown(func(context.Context) { c.Close() })
	g.Public(console.PagePattern, c)
	g.Public(console.DataPattern, c)
}
