//go:build interop

package interop

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
)

// Some of the reference server's tools work in one era only, so each revision
// has an upstream fixed to it.
const referenceServers = `
services:
  2025-11-25: {command: everything-server, protocol: "2025-11-25"}
  2026-07-28: {command: everything-server, protocol: "2026-07-28"}
`

func TestServerConformanceOfLocalService(t *testing.T) {
	conform(t, serve(t, folder(t, referenceServers)))
}

// conform fails unless every required scenario of both revisions passes. The
// suite spends much of its time waiting, so the revisions run side by side.
func conform(t *testing.T, url string) {
	t.Helper()
	var runs sync.WaitGroup
	defer runs.Wait()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		runs.Go(func() {
			t.Run(revision, func(t *testing.T) {
				out := run(t, t.TempDir(), "conformance", "server", "--url", url+"/"+revision, "--requirements", revision)
				_, summary, _ := strings.Cut(out, "=== SUMMARY ===")
				if !strings.Contains(summary, "✓ tools-call-with-progress") {
					t.Errorf("the suite ran no scenarios:\n%s", out)
				}
			})
		})
	}
}

func TestServerConformanceOfRemoteService(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	hub := listener.Addr().String()
	listener.Close()
	const token = "a-token-for-this-test"
	url := serve(t, folder(t, fmt.Sprintf(`broker: {listen: %q, workers: [{name: far, token: %s, services: ["2025-11-25", "2026-07-28"]}]}`, hub, token)))
	far := folder(t, fmt.Sprintf("name: far\nbroker: {url: \"nats://%s\", token: %s}%s", hub, token, referenceServers))
	start(t, far, "Worker ready", "toolfab", "worker")
	conform(t, url)
}
