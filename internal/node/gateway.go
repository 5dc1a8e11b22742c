package node

import (
	"context"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/results"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node/telemetry"
	"github.com/toolfab/toolfab/internal/service"
)

// startGateway puts together the guards, the chain and the doors. It runs after
// the broker is open, if the node has one.
func (n *Node) startGateway() error {
	inv := n.Inventory()
	var kept *results.Store
	var keeper guardrail.Keeper
	if n.broker != nil {
		kept = results.New(n.broker, func() inventory.Results { return n.Inventory().Gateway.Results })
		keeper = kept.Keep
	}
	if err := n.startGuard(keeper); err != nil {
		return err
	}
	n.metrics = telemetry.NewMetrics(n.services)
	parts := gateway.ChainParts{Guard: n.guard, Telemetry: []service.Middleware{n.tracer.Gateway, n.metrics.Wrap}}
	if n.jobs != nil {
		parts.Tasks = tasks.New(tasks.Config{Jobs: n.jobs, Guard: n.guard, Inventory: n.Inventory, Log: n.log})
		n.onShutdown(func(context.Context) { parts.Tasks.Close() })
	}
	n.publisher = publish.New(publish.Config{
		Services: n.services, Guard: n.guard, Chain: gateway.NewChain(parts),
		Naming: n.naming(), MaxTools: inv.Limits.Tools, MaxCalls: inv.Limits.Calls, Log: n.log,
	})
	own := builtin.Config{Gateway: n.publisher, Services: n.services, Inventory: n.Inventory}
	n.door = mcpdoor.New(n.publisher, inv.Limits)
	if n.broker != nil {
		own.Workers = func(name string) []string { return registry.Names(n.jobs.Registry().Hosts(name)) }
		own.Discover, own.Private, own.ReadResult = n.router.Refresh, n.tokens.Tools(), new(kept.Tool(n.guard.Allows))
		n.door.UseTasks(parts.Tasks)
	}
	n.builtin = builtin.New(own)
	n.showMenu()
	n.onShutdown(func(context.Context) {
		n.door.Close()
		n.publisher.Close()
		n.builtin.Close()
	})
	return nil
}

// showMenu arranges the list of tools as the inventory in force says.
func (n *Node) showMenu() {
	n.publisher.Show(n.builtin.Menu(n.Inventory().Gateway, n.guard.Current().Keeps))
}

func (n *Node) naming() publish.Naming {
	settings := n.Inventory().Gateway
	if n.standalone() {
		return publish.Naming{Style: publish.OwnNames, Max: settings.MaxName}
	}
	return publish.Naming{Style: publish.NamingStyle(settings.Naming), Max: settings.MaxName}
}
