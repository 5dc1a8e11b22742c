//go:build unix

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"
)

var soakRounds = flag.Int("soak", 4, "rounds of the soak test")

// In each round 200 callers work while one upstream is killed and another is
// replaced by a reload.
func TestSoak(t *testing.T) {
	const callers, calls = 200, 5
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	text := func(round int) string {
		return fmt.Sprintf("gateway: {naming: short}\nservices: {steady: %s, killed: %s, reloaded: %s}",
			overStdio(oldEra, ""), overStdio(newEra, ""), overStdio(newEra, fmt.Sprintf("env: {ROUND: r%d}", round)))
	}
	g := serve(t, text(0))
	clients := make([]*client, callers)
	for i := range clients {
		clients[i] = g.connect("/mcp", []string{oldEra, newEra}[i%2])
	}
	var heap, goroutines, processes []int
	for round := 1; round <= *soakRounds; round++ {
		victim, replaced := clients[0].pid("killed_pid"), clients[0].pid("reloaded_pid")
		var work sync.WaitGroup
		for i, c := range clients {
			work.Go(func() {
				for n := range calls {
					c.echo(t.Context(), []string{"steady", "killed", "reloaded"}[(i+n)%3], fmt.Sprint(round, "-", i, "-", n))
				}
			})
		}
		check(t, syscall.Kill(victim, syscall.SIGKILL))
		g.write(text(round))
		check(t, g.Reload(t.Context()))
		work.Wait()
		awaitExit(t, victim)
		awaitExit(t, replaced)
		h, n := usage()
		heap, goroutines, processes = append(heap, h), append(goroutines, n), append(processes, children(t))
	}
	t.Logf("heap in KiB %v, goroutines %v, child processes %v", heap, goroutines, processes)
	if last := len(heap) - 1; heap[last] > heap[1]*3/2 || goroutines[last] > goroutines[1]*5/4 {
		t.Error("memory or goroutines grow")
	}
	if most := 3*2 + 1; slices.Max(processes) > most { // each server and the guard of its group, and a guard that is ending
		t.Errorf("more than %d child processes", most)
	}
}

// children counts this process's children, where Linux's /proc lists them.
func children(t *testing.T) (count int) {
	lists, err := filepath.Glob("/proc/self/task/*/children")
	check(t, err)
	for _, path := range lists {
		pids, _ := os.ReadFile(path) // a thread may have ended
		count += len(strings.Fields(string(pids)))
	}
	return count
}

// echo fails the test on another caller's reply, or an error from a healthy service.
func (c *client) echo(ctx context.Context, service, nonce string) {
	args := `{"nonce":` + strconv.Quote(nonce) + "}"
	if got := c.try(ctx, service+"_echo", args); got != args && (service != "killed" || !strings.HasPrefix(got, "error:")) {
		c.t.Errorf("%s: sent %s and got %s", service, args, got)
	}
}

func usage() (heapKiB, goroutines int) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 10), runtime.NumGoroutine()
}
