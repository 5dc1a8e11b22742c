package node

import (
	"context"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/worker"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/service"
)

// firstListing is how long a gateway that joins a running broker puts off its
// start, so that its first list has the other workers' services.
const firstListing = 60 * time.Millisecond

// firstRecall is how long a gateway waits for the broker to say which sites are away.
const firstRecall = time.Second

// fabricParts are all nil on a standalone node.
type fabricParts struct {
	broker *broker.Broker
	worker *worker.Worker
	jobs   *jobs.Client   // nil with a credential that may only host services
	router *router.Router // nil on a mere worker
}

// Broker returns the node's broker, or nil if it has none.
func (n *Node) Broker() *broker.Broker { return n.broker }

// Jobs returns the node's client for jobs, whose registry lists the workers.
// It is nil on a node with no broker, or with no right to jobs.
func (n *Node) Jobs() *jobs.Client { return n.jobs }

// openFabric connects to the broker. It runs before the gateway is made.
func (n *Node) openFabric(ctx context.Context) (err error) {
	inv := n.Inventory()
	if err := n.openBroker(ctx); err != nil {
		return err
	}
	n.onShutdown(func(context.Context) { n.broker.Close() })
	conn := n.broker.Conn()
	if n.worker, err = worker.New(ctx, conn, inv, n.host, n.log); err != nil {
		return err
	}
	n.worker.UseLimits(n.memory, n.hits)
	n.worker.Control = n.process().Handle
	if n.worker.Confined() && n.workerOnly {
		return nil
	} else if n.worker.Confined() {
		return errors.New("this broker credential may only host services, not run a gateway or jobs: use it with toolfab worker")
	}
	workers, err := registry.Open(conn, registry.Options{
		MaxResult: int(inv.Limits.Result), MaxCatalog: int(inv.Limits.Document),
		Alone: n.broker.Embedded() && inv.Broker.Listen == "", Log: n.log,
		Stores: n.broker.JetStream(), Provider: n.broker,
	})
	if err != nil {
		return err
	}
	n.onShutdown(func(context.Context) { workers.Close() })
	if !n.workerOnly {
		n.router = router.New(workers, n.host, n.worker, n.log)
		n.onShutdown(func(context.Context) { n.router.Close() })
		n.services = n.router
	}
	n.jobs = jobs.NewClient(n.broker.JetStream(), workers)
	n.jobs.Hits = n.hits
	return nil
}

// openBroker lets a worker start before its hub does.
func (n *Node) openBroker(ctx context.Context) (err error) {
	for warned := false; ; warned = true {
		n.broker, err = broker.Open(ctx, n.Inventory(), n.log)
		if !n.workerOnly || !errors.Is(err, broker.ErrUnreachable) {
			return err
		}
		if !warned {
			n.log.Warn("waiting for the broker", "error", err)
		}
		if service.Sleep(ctx, 250*time.Millisecond) != nil {
			return err
		}
	}
}

// joinFabric offers the local services to others. It runs after the gateway is made.
func (n *Node) joinFabric(ctx context.Context) (err error) {
	inv := n.Inventory()
	if !n.workerOnly {
		n.host.Add(inv, builtin.Name, n.builtin)
	}
	var dispatcher *jobs.Dispatcher
	n.onShutdown(func(ctx context.Context) {
		// The dispatcher outlasts the drain, to collect what this worker finishes.
		if n.worker.Drain(ctx) != nil {
			n.log.Warn("stopping with calls under way")
		}
		if dispatcher != nil {
			dispatcher.Close()
		}
		n.worker.Close()
	})
	if err := n.worker.Join(ctx); err != nil {
		return err
	}
	n.log.Info("joined the broker", "worker", n.worker.Name(), "embedded", n.broker.Embedded())
	if n.router != nil {
		wait, cancel := context.WithTimeout(ctx, firstRecall)
		defer cancel()
		n.router.Recall(wait)
	}
	if n.router != nil && !n.broker.Embedded() {
		wait, cancel := context.WithTimeout(ctx, firstListing)
		defer cancel()
		_ = n.router.Refresh(wait) // what comes later is announced as a change
	}
	if n.jobs != nil {
		storage := jobs.Storage{Provider: n.broker, Keep: inv.Jobs.Keep, MaxSize: int(inv.Jobs.MaxSize), Guest: n.workerOnly && !n.broker.Embedded()}
		if n.accounts != nil {
			storage.Lender = n.accounts
		}
		if dispatcher, err = n.jobs.Dispatch(storage, n.log); err != nil {
			return err
		}
		n.watchJobStore(dispatcher)
	}
	return nil
}
