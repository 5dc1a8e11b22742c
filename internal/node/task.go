package node

import (
	"context"

	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
)

// startTasks puts tasks on both sides of the guards. It returns nil if there is
// no broker to hold them.
func (n *Node) startTasks(config *publish.Config) mcpdoor.Tasks {
	if n.jobs == nil {
		return nil
	}
	tasks := tasks.Start(tasks.Config{Jobs: n.jobs, Guard: n.guard, Services: n.services, Inventory: n.Inventory, Log: n.log})
	n.onShutdown(func(context.Context) { tasks.Close() })
	config.Middleware, config.Inner = append(config.Middleware, tasks.Hold), append(config.Inner, tasks.Run)
	return tasks
}
