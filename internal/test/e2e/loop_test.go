package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

func TestGatewayNamesALoop(t *testing.T) {
	t.Parallel()
	const naming = "gateway: {naming: short}\n"
	a, log := following(t, naming)

	// A gateway may publish one of its own services again, but not all of them.
	a.write(fmt.Sprintf("services: {self: {url: %q}, alias: {url: %q}}\n", a.url+"/mcp", a.url+"/mcp/fastmcp") + naming)
	contains(t, log.next(t, "(self -> self)"), "a loop")
	a.await("alias_get_version", true)
	a.await("self_fastmcp_get_version", false)

	// Either of two gateways may be the one that cuts their loop.
	b := serve(t, fmt.Sprintf("services: {a: {url: %q}}\n", a.url+"/mcp")+naming)
	changes, stop := service.Changes(func(changed func()) func() {
		stopA, stopB := a.Publisher().Watch(changed), b.Publisher().Watch(changed)
		return func() { stopA(); stopB() }
	})
	defer stop()
	a.write(fmt.Sprintf("services: {b: {url: %q, protocol: 2025-11-25}}\n", b.url+"/mcp") + naming)
	status := func(g *gateway) string {
		_, body, _ := g.send("GET", "/api/fastmcp/get_status", "")
		return strings.ReplaceAll(body, `\u003e`, ">")
	}
	for !strings.Contains(status(a), "(b -> a -> b)") && !strings.Contains(status(b), "(a -> b -> a)") {
		receive(t, changes)
	}
}
