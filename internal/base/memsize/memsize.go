// Package memsize finds how much memory the process may use.
package memsize

import (
	"cmp"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Total returns the configured size, or if that is zero, the lesser of the
// cgroup's limit and the machine's memory. It reports whether it is the cgroup's.
func Total(configured int64) (total int64, ofCgroup bool) {
	if configured > 0 {
		return configured, false
	}
	// Each is zero where the system has no such limit, or does not tell.
	machine, _ := memlimit.FromSystem()
	cgroup, _ := memlimit.FromCgroup()
	least := min(cmp.Or(machine, math.MaxInt64), cmp.Or(cgroup, math.MaxInt64), math.MaxInt64)
	return int64(least), least == cgroup
}
