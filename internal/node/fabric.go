package node

import (
	"context"

	"github.com/toolfab/toolfab/internal/broker"
)

type fabricParts struct {
	broker *broker.Broker // nil on a standalone node
}

// openFabric connects to the broker. It runs before the gateway is made.
func (n *Node) openFabric(ctx context.Context) (err error) {
	if n.broker, err = broker.Open(ctx, n.Inventory(), n.log); err != nil {
		return err
	}
	n.onShutdown(func(context.Context) { n.broker.Close() })
	return nil
}

// joinFabric offers the local services to others. It runs after the gateway is made.
func (n *Node) joinFabric(context.Context) error { return nil }
