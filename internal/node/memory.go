package node

import (
	"cmp"
	"context"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/toolfab/toolfab/internal/base/limit"
)

// limitMemory makes the memory budget, from limits.memory, or else the cgroup's
// limit, or else the machine's memory. Go's soft limit is the whole process's, so
// it follows the cgroup only in a process that is Toolfab's own.
func (n *Node) limitMemory(ownProcess bool) {
	set := uint64(n.Inventory().Limits.Memory)
	total, soft := set, set
	if set == 0 {
		// Each is zero where the system has no such limit, or does not tell.
		machine, _ := memlimit.FromSystem()
		cgroup, _ := memlimit.FromCgroup()
		total = min(cmp.Or(machine, math.MaxInt64), cmp.Or(cgroup, math.MaxInt64))
		if ownProcess && total == cgroup {
			soft = cgroup
		}
	}
	n.memory = limit.NewMemory(int64(total), n.hits)
	if soft > 0 && os.Getenv("GOMEMLIMIT") == "" {
		// The rest is for the program's code, the kernel's buffers, and a collection that falls behind.
		before := debug.SetMemoryLimit(int64(soft / 3 * 2))
		n.onShutdown(func(context.Context) { debug.SetMemoryLimit(before) })
	}
}
