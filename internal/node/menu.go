package node

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/results"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// menuParts fit a large catalog and large results to an agent's context.
type menuParts struct {
	results *results.Store // nil on a standalone node
	indexes builtin.Ahead
}

// openKeeper returns nil if there is no broker to keep results in.
func (n *Node) openKeeper() guardrail.Keeper {
	if n.broker == nil {
		return nil
	}
	n.results = results.New(n.broker, func() inventory.Results { return n.Inventory().Gateway.Results })
	return n.results
}

// showMenu arranges the list of tools as the inventory in force says.
func (n *Node) showMenu() {
	settings := n.Inventory().Gateway
	keeps := func(svc string, t *service.Tool) bool { return n.results != nil && n.guard.Keeps(svc, t) }
	n.publisher.Show(publish.Menu{
		List: func(scope publish.Scope, tools []*publish.Entry) []*publish.Entry {
			listed := tools
			if settings.Search && scope == publish.Merged {
				listed = builtin.FinderTools(tools, settings.Pinned, &n.indexes)
			}
			if slices.ContainsFunc(tools, func(e *publish.Entry) bool { return keeps(e.Service, e.Tool) }) {
				listed = append(listed, n.results.Tool(n.guard.Allows))
			}
			return listed
		},
		StandIn: func(svc string, t *service.Tool) json.RawMessage {
			if keeps(svc, t) {
				return json.RawMessage(results.PreviewSchema)
			}
			return nil
		},
	})
}
