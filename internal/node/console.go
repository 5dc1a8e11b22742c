package node

import (
	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/rest"
)

// consoleRoutes adds the REST door.
func (n *Node) consoleRoutes(g *gateway.Gateway) {
	door := rest.New(n.publisher, n.Inventory().Limits, n.auth.Enabled)
	g.Door(rest.CallPattern, door.Call)
	g.Door(rest.OpenAPIPattern, door.OpenAPI)
}
