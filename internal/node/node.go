// Package node puts the parts of one process together: its services, its place
// in the fabric and, unless it is only a worker, the guards and the gateway.
package node

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/ranking"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node/telemetry"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

// Options say what a node runs.
type Options struct {
	// Inventory has no Path in a program that serves just its apps. With no
	// StateDir either, the node has no broker and no state.
	Inventory *inventory.Inventory
	Apps      []tool.App
	// WorkerOnly leaves out the guards, the gateway and the built-in service.
	WorkerOnly bool
	// OwnProcess lets the node tune the Go runtime without being asked.
	OwnProcess bool
	Log        *slog.Logger
}

// A Node is one running inventory.
type Node struct {
	log        *slog.Logger
	hits       *limit.Hits
	memory     *limit.Memory
	workerOnly bool
	inventory  atomic.Pointer[inventory.Inventory]
	reloading  sync.Mutex

	host                   *source.Host      // the services that run here
	services               service.Directory // those and the other workers'
	publisher              *publish.Publisher
	builtin                *builtin.Service
	ranker                 *ranking.Ranker
	door                   *mcpdoor.Door
	metrics                *telemetry.Metrics
	tracer                 *telemetry.Tracer
	jobStore, reload, lock lastError
	fabricParts
	guardParts
	accountParts

	// lifecycle keeps Listen and Follow apart from Shutdown.
	lifecycle sync.Mutex
	stopping  atomic.Bool
	stops     []func(context.Context)
}

// Start starts a node, and returns while its services are still starting. The
// context bounds only the start. Shutdown must follow.
func Start(ctx context.Context, options Options) (*Node, error) {
	n := &Node{log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), workerOnly: options.WorkerOnly}
	n.hits = limit.NewHits(n.log)
	n.inventory.Store(options.Inventory)
	n.limitMemory(options.OwnProcess)
	if err := n.start(ctx, options.Apps); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, apps []tool.App) (err error) {
	inv := n.Inventory()
	for _, warning := range inv.Warnings {
		n.log.Warn(warning)
	}
	n.tracer = telemetry.NewTracer(inv.Telemetry, n.log)
	n.onShutdown(n.tracer.Shutdown)
	if n.host, err = source.Start(inv, apps, n.tracer.Worker, n.hits, n.log); err != nil {
		return err
	}
	n.onShutdown(n.host.Shutdown)
	n.services = n.host
	if n.standalone() {
		return n.startGateway()
	}
	if err := n.openFabric(ctx); err != nil {
		return err
	}
	if !n.workerOnly {
		if err := n.startGateway(); err != nil {
			return err
		}
	}
	return n.joinFabric(ctx)
}

// standalone reports whether the node has no broker.
func (n *Node) standalone() bool { return n.Inventory().StateDir == "" }

// Inventory returns the settings in force.
func (n *Node) Inventory() *inventory.Inventory { return n.inventory.Load() }

// Publisher is the gateway's view of the services, or nil on a mere worker.
func (n *Node) Publisher() *publish.Publisher { return n.publisher }

// Settle waits until each local service has had its first try at starting.
func (n *Node) Settle(ctx context.Context) error { return n.host.Settle(ctx) }

// onShutdown adds a step to Shutdown, which runs the steps in reverse. A step
// may wait for calls to finish only until its context ends.
func (n *Node) onShutdown(stop func(context.Context)) { n.stops = append(n.stops, stop) }

// Shutdown takes no new calls, lets those under way finish until the context
// ends, and then stops everything, child processes included.
func (n *Node) Shutdown(ctx context.Context) {
	n.lifecycle.Lock()
	defer n.lifecycle.Unlock()
	if n.stopping.Swap(true) {
		return
	}
	n.releaseHeld()
	for _, stop := range slices.Backward(n.stops) {
		stop(ctx)
	}
}

// Close is Shutdown that waits for calls as long as worker.drain allows.
func (n *Node) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), n.Inventory().Worker.Drain)
	defer cancel()
	n.Shutdown(ctx)
}
