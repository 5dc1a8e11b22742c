//go:build interop

package interop

import (
	"path/filepath"
	"strings"
	"testing"
)

// The suite exits 1 unless every required scenario passes.
func TestClientConformance(t *testing.T) {
	client := filepath.Join(t.TempDir(), "client")
	run(t, ".", "go", "build", "-tags", "interop", "-o", client, "./conformanceclient")
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		out := run(t, t.TempDir(), "conformance", "client", "--command", client, "--requirements", revision)
		if !strings.Contains(out, "✓ auth/scope-step-up") {
			t.Errorf("%s: the suite ran no scenarios:\n%s", revision, out)
		}
	}
}
