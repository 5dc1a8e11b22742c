package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/approval"
)

const needsLee = "{task: load, action: approve, approvers: [lee]}"

// approvalOf reads the id from "Waiting for approval ID by lee".
func (a agent) approvalOf(id string) string {
	return strings.Fields(a.until(id, "Waiting for approval").Text("statusMessage"))[3]
}

func (g *gateway) decide(id, verb string, status int) {
	g.t.Helper()
	g.expect("POST "+approval.Path+"/"+id+"/"+verb, "{}", status, "", g.bearer("lee")...)
}

func TestApprovedTaskRunsOnceThoughItsGatewayIsGone(t *testing.T) {
	t.Parallel()
	d := newDepot()
	join, text := hub(t, d), tasking("", needsLee)+"    rate_limits: [{calls: 2, per: 1h}]"
	first := join(text)
	token := first.bearer("ann")
	ann := first.agent(token...)
	id := ann.begin("depot_load", "{}")
	same(t, ann.begin("depot_load", "{ }"), id)
	pending := ann.approvalOf(id)
	first.Close()

	second, third := join(text), join(text)
	if d.runs.Load() != 0 {
		t.Fatal("it ran unapproved")
	}
	second.decide(pending, "approve", http.StatusOK)
	receive(t, d.started) // with nobody polling
	d.finish <- "loaded"
	third.agent(token...).until(id, "loaded")
	same(t, audited(first, second, third), "load joined, load task lee")
	if d.runs.Load() != 1 {
		t.Errorf("it ran %d times", d.runs.Load())
	}
}

func TestHeldTaskThatMayNotRun(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, tasking("", needsLee), d)
	ann := g.agent(g.bearer("ann")...)

	cancelled := ann.begin("depot_load", "{}")
	pending := ann.approvalOf(cancelled)
	ann.cancel(cancelled)
	g.decide(pending, "approve", http.StatusConflict)
	ann.until(cancelled, `"cancelled"`)

	denied := ann.begin("depot_load", "{}")
	g.decide(ann.approvalOf(denied), "deny", http.StatusOK)
	contains(t, shown(ann.until(denied, `"completed"`)), "lee denied", `"isError":true`)

	overtaken := ann.begin("depot_load", `{"note":"gas"}`)
	g.write(strings.Replace(tasking("", needsLee), "bomb", "gas", 1) + "  approval: {expire: 300ms}")
	check(t, g.Reload(t.Context()))
	g.decide(ann.approvalOf(overtaken), "approve", http.StatusOK)
	ann.until(overtaken, "Not here.")

	ann.until(ann.begin("depot_load", "{}"), "expired")
	same(t, audited(g), "load cancelled, load denied lee, load expired, load rejected lee")
	if d.runs.Load() != 0 {
		t.Errorf("it ran %d times", d.runs.Load())
	}
}
