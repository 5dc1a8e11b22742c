package node

import (
	"context"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/console"
	"github.com/toolfab/toolfab/internal/gateway/rest"
	"github.com/toolfab/toolfab/internal/inventory"
)

// consoleRoutes adds the REST door and the console.
func (n *Node) consoleRoutes(g *gateway.Gateway) {
	door := rest.New(n.publisher, n.Inventory().Limits, func() inventory.Gateway { return n.Inventory().Gateway })
	g.Door(rest.CallPattern, door.Call)
	g.Door(rest.OpenAPIPattern, door.OpenAPI)

	c := console.New(console.Config{Publisher: n.publisher, Services: n.services, Guard: n.guard, Auth: n.auth, Jobs: n.jobs})
	n.onShutdown(func(context.Context) { c.Close() })
	g.Public(console.PagePattern, c)
	g.Public(console.DataPattern, c)
}
