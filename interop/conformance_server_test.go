//go:build interop

package interop

import (
	"strings"
	"testing"
)

// Some of the reference server's tools work in one era only, so each revision
// has an upstream pinned to it.
const referenceServers = `
services:
  2025-11-25: {command: everything-server, protocol: "2025-11-25"}
  2026-07-28: {command: everything-server, protocol: "2026-07-28"}
`

func TestServerConformanceOfLocalService(t *testing.T) {
	conform(t, serve(t, folder(t, referenceServers)))
}

// conform fails unless every required scenario of both revisions passes.
func conform(t *testing.T, url string) {
	t.Helper()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		out := run(t, t.TempDir(), "conformance", "server", "--url", url+"/"+revision, "--requirements", revision)
		_, summary, _ := strings.Cut(out, "=== SUMMARY ===")
		if !strings.Contains(summary, "✓ tools-call-with-progress") {
			t.Errorf("%s: the suite ran no scenarios:\n%s", revision, out)
		}
	}
}
