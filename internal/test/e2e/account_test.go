package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

// A hosted NATS account is often as tight as this one.
const tightServer = `
listen: "127.0.0.1:-1"
max_payload: 16KB
jetstream: {store_dir: %q, limits: {max_request_batch: 2}}
accounts: {tenant: {
	users: [{user: u, password: p}]
	jetstream: {max_file: 64MB, max_memory: 0, max_bytes_required: true, disk_max_stream_bytes: 16MB, max_consumers: 3, max_ack_pending: 10}
}}`

func TestEveryStoreWorksInATightAccount(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "nats.conf")
	check(t, os.WriteFile(path, fmt.Appendf(nil, tightServer, t.TempDir()), 0o600))
	options, err := server.ProcessConfigFile(path)
	check(t, err)
	options.NoSigs = true
	s, err := server.NewServer(options)
	check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()

	for range 2 { // the second start finds the stores there
		d := newDepot()
		g := serve(t, fmt.Sprintf("broker: {url: \"nats://u:p@%s\"}%s    policy: [%s]", s.Addr(), keeping(""), needsLee), d)
		ann := g.agent(g.bearer("ann")...)
		large := fmt.Sprintf(`{"count":1500,"note":%q}`, strings.Repeat("x", 1000))
		first, last := ann.keep(large), ""
		for range 3 {
			last = ann.keep(large)
		}
		contains(t, shown(ann.read(first, "")), "unknown handle")
		same(t, ann.read(last, `,"path":"[-1].id"`).Object("structuredContent").Text("text"), "1499")

		id := ann.begin("depot_load", "{}")
		g.decide(ann.approvalOf(id), "approve", http.StatusOK)
		d.finish <- "loaded"
		ann.until(id, "loaded")
		job, err := g.Jobs().Run(ctx, jobs.Operator("depot", "crates", []byte(`{"count":9000}`), false), nil)
		check(t, err)
		same(t, string(job.Status), "completed")
		for range 4 {
			if list, err := g.Jobs().List(ctx, 10); err != nil || len(list) < 2 {
				t.Fatalf("listed %d jobs: %v", len(list), err)
			}
		}
		g.Close()
	}
}
