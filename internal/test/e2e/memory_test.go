package e2e

import (
	"runtime/debug"
	"testing"
)

// It must not run beside other tests, as the limit is the whole process's.
func TestOnlyTheKeySetsAnEmbeddingProgramsMemoryLimit(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	before := debug.SetMemoryLimit(-1)
	serve(t, "name: plain")
	if got := debug.SetMemoryLimit(-1); got != before {
		t.Errorf("with no key the limit went from %d to %d", before, got)
	}
	g := serve(t, "limits: {memory: 1536MiB}")
	if got := debug.SetMemoryLimit(-1); got != 1<<30 {
		t.Errorf("with the key the limit is %d", got)
	}
	g.Close()
	if got := debug.SetMemoryLimit(-1); got != before {
		t.Errorf("after Close the limit is %d, not %d", got, before)
	}
}
