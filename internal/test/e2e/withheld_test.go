package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/audit"
)

// Such a server does not say whose call a question is about, so one call left
// open, or given up, would have everyone else's questions declined.
func TestWithheldQuestionLeavesASharedServerFreeToAsk(t *testing.T) {
	t.Parallel()
	const rules = `
gateway:
  auth: {tokens: true}
  tools:
    result_guardrails: [{users: [ann], type: regex, match: 'Name\?', message: Kept back.}]
`
	services := "services: {up: " + overStdio(oldEra, "") + "}"
	for _, place := range []string{"local", "worker"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			g := serveIn(t, place, rules, services)
			ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
			ann.scope, bob.scope = "/mcp/up", "/mcp/up"
			contains(t, shown(ann.call("ask", "{}")), "Kept back.")

			// Ann's call may need a moment to end at the server.
			got := shown(bob.call("ask", "{}"))
			for began := time.Now(); strings.Contains(got, "decline") && time.Since(began) < 5*time.Second; {
				time.Sleep(10 * time.Millisecond)
				got = shown(bob.call("ask", "{}"))
			}
			contains(t, got, `"resultType":"input_required"`, "Name?")
		})
	}
}

func TestSlowCallsWithheldResultIsAuditedSo(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, `
gateway:
  naming: short
  tasks: {after: 50ms}
  tools:
    result_guardrails: [{type: regex, match: classified, message: Kept back.}]
`, d)
	id := g.agent().begin("depot_load", "{}")
	d.finish <- "classified"
	g.agent().until(id, "Kept back.")
	for began := time.Now(); time.Since(began) < auditTimeout; time.Sleep(10 * time.Millisecond) {
		for e := range audit.FilesOf(g.Inventory()).Events() {
			if e.Job == id && e.Outcome != "task" {
				contains(t, e.Rule, "result guardrail")
				same(t, audited(g), "load task, load withheld")
				return
			}
		}
	}
	t.Error("no line says how the task ended")
}
