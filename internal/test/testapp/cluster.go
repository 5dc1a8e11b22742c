package testapp

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// Cluster starts three NATS servers, and returns their URLs.
func Cluster(t *testing.T) (urls []string) {
	for _, s := range ClusterServers(t) {
		urls = append(urls, s.ClientURL())
	}
	return urls
}

// ClusterServers is [Cluster] for a test that stops some of them.
func ClusterServers(t *testing.T) (servers []*server.Server) {
	var ports []int
	var routes []string
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ports, routes = append(ports, listener.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+listener.Addr().String())
		listener.Close()
	}
	for _, port := range ports {
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", port), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
		})
		if err != nil {
			t.Fatal(err)
		}
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		servers = append(servers, s)
	}
	return servers
}
