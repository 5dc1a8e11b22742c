package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

func TestGatewayOnALeafNodeStoresInTheHubsDomain(t *testing.T) {
	t.Parallel()
	start := func(domain string, leaves server.LeafNodeOpts) *server.Server {
		s, err := server.NewServer(&server.Options{
			ServerName: domain, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, JetStreamDomain: domain, StoreDir: t.TempDir(), LeafNode: leaves,
		})
		check(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		return s
	}
	address := closedAddress(t)
	host, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	hub := start("hub", server.LeafNodeOpts{Host: host, Port: port})
	leaf := start("edge", server.LeafNodeOpts{ReconnectInterval: 10 * time.Millisecond, Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: address}}}}})

	d := newDepot()
	g := serve(t, fmt.Sprintf("broker: {url: %q, domain: hub}\n", leaf.ClientURL())+strings.Replace(tasking("", ""), hidePasswords, "{type: limit, limit: 1KiB, keep: true}", 1), d)
	alice := g.bearer("alice")
	a := g.agent(alice...)
	task := a.begin("depot_stocktake", fmt.Sprintf(`{"note":%q}`, strings.Repeat("x", 2<<20)))
	receive(t, d.started)
	d.finish <- "counted"
	a.until(task, "counted")
	contains(t, shown(a.call("depot_crates", `{"count":500}`)), "read_result")
	g.expect("DELETE /mcp", "", http.StatusNoContent, "", append(alice, "Mcp-Session-Id", g.initialize("/mcp", alice...))...)

	streams := func(s *server.Server) int {
		info, err := s.Jsz(nil)
		check(t, err)
		return info.Streams
	}
	if streams(hub) < 6 || streams(leaf) != 0 {
		t.Errorf("the hub has %d streams, and the leaf %d", streams(hub), streams(leaf))
	}
}
