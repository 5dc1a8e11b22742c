package node

import (
	"context"

	"github.com/toolfab/toolfab/internal/fabric/control"
)

// process answers an operator's requests about the services that run here.
func (n *Node) process() *control.Process {
	return &control.Process{
		Services: n.host, Health: n.health, Examine: n.host.Examine, ReadLog: n.host.ReadLog,
		Restart: func(ctx context.Context, name string, stopFirst bool) error {
			return n.host.Restart(ctx, name, stopFirst, n.Inventory)
		},
	}
}

// control makes such requests of this process and all other workers.
func (n *Node) control() *control.Client {
	c := &control.Client{Local: n.process()}
	if n.jobs != nil {
		c.Workers, c.Instance = n.jobs.Registry(), n.worker.Instance()
	}
	return c
}
