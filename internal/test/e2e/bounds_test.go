package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestHeldTasksCountAsOpen(t *testing.T) {
	t.Parallel()
	g := serve(t, tasking("max_open: 2", needsLee), newDepot())
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	first := ann.begin("depot_load", `{"note":"first"}`)
	ann.begin("depot_load", `{"note":"second"}`)

	contains(t, shown(ann.call("depot_load", `{"note":"third"}`)), "gateway.tasks.max_open")
	contains(t, shown(ann.call("depot_ship", "{}")), "gateway.tasks.max_open") // which needs no approval
	if pending := g.expect("GET /approvals", "", http.StatusOK, "second", g.bearer("lee")...); strings.Contains(pending, "third") {
		t.Errorf("a refused call awaits approval: %s", pending)
	}

	same(t, ann.begin("depot_load", `{"note":"first"}`), first) // joining takes no room
	bob.begin("depot_load", "{}")
	ann.cancel(first)
	ann.begin("depot_load", `{"note":"fourth"}`)
}

func TestDoorsShareOneLimitOnOpenCalls(t *testing.T) {
	t.Parallel()
	const text = "limits: {calls: 1}\ngateway: {naming: short}"
	t.Run("MCP leaves REST no room", func(t *testing.T) {
		d := newDepot()
		g := serve(t, text, d)
		done := make(chan string, 1)
		go func() { done <- g.post("/mcp", "tools/call", "depot_load", "") }()
		receive(t, d.started)
		g.expect("POST /api/depot/crates", "", http.StatusServiceUnavailable, "limits.calls")
		d.finish <- "loaded"
		contains(t, receive(t, done), "loaded")
	})
	t.Run("REST leaves MCP no room", func(t *testing.T) {
		d := newDepot()
		g := serve(t, text, d)
		done := make(chan string, 1)
		go func() { done <- g.expect("POST /api/depot/load", "", http.StatusOK, "loaded") }()
		receive(t, d.started)
		contains(t, g.post("/mcp", "tools/call", "depot_crates", ""), "limits.calls")
		d.finish <- "loaded"
		receive(t, done)
	})
}
