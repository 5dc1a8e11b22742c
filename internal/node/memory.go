package node

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/memsize"
)

// limitMemory makes the memory budget, from limits.memory, or else the cgroup's
// limit, or else the machine's memory. Go's soft limit is the whole process's, so
// it follows the cgroup only in a process that is Toolfab's own.
func (n *Node) limitMemory(ownProcess bool) {
	set := int64(n.Inventory().Limits.Memory)
	total, ofCgroup := memsize.Total(set)
	n.memory = limit.NewMemory(total, n.hits)
	if (set > 0 || ownProcess && ofCgroup) && os.Getenv("GOMEMLIMIT") == "" {
		// The rest is for the program's code, the kernel's buffers, and a collection that falls behind.
		before := debug.SetMemoryLimit(total / 3 * 2)
		n.onShutdown(func(context.Context) { debug.SetMemoryLimit(before) })
	}
}
