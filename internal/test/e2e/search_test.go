package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

const searching = `
gateway:
  naming: short
  search: true
  pinned: [{service: depot, task: crates}]
  auth: {tokens: true}
  tools:
    policy: [{task: ship, users: [bob], action: reject}]
    guardrails: [{field: note, type: contains, match: bomb, message: Not here.}]
    result_guardrails: [` + hidePasswords + `]
`

func TestSearchShowsWhatTheCallerMayUse(t *testing.T) {
	t.Parallel()
	g := serve(t, searching, newDepot())
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	same(t, ann.listed(), "search_tools call_tool depot_crates")
	search := func(a agent, args string) string {
		return namesIn(a.call("search_tools", args).Object("structuredContent"))
	}
	same(t, search(ann, `{"query":"shipping freights"}`), "depot_ship")
	same(t, search(bob, `{"query":"shipping freights"}`), "")
	same(t, search(ann, `{"query":"shred ledgers"}`), "")
	same(t, search(ann, `{"query":"depot_sign","limit":1}`), "depot_sign")
	same(t, search(ann, `{"query":"list","service":"depot"}`), "depot_crates")
	for args, want := range map[string]string{
		`{"query":"  "}`: "the query is empty", `{}`: "query", `{"query":"a","limit":0}`: "limit", `{"query":"a","service":"depo"}`: "unknown service",
	} {
		contains(t, shown(ann.call("search_tools", args)), want, `"isError":true`)
	}
	ann.scope = "/mcp/depot"
	same(t, ann.listed(), "load ship stocktake sign crates")
}

func TestCallToolIsADirectCall(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, searching, d)
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	for _, args := range []string{`{"count":1,"note":"hunter2"}`, `{"note":"a bomb"}`, `{"count":"x"}`} {
		sameAnswer(t, shown(ann.call("call_tool", `{"name":"depot_crates","arguments":`+args+`}`)), shown(ann.call("depot_crates", args)))
	}
	contains(t, shown(ann.call("depot_crates", `{"note":"a bomb"}`)), "Not here.")
	for args, want := range map[string]string{
		`{"name":"depot_ship"}`:                    `unknown tool \"depot_ship\"`,
		`{"name":"depot_shred"}`:                   `unknown tool \"depot_shred\"`,
		`{"name":"call_tool"}`:                     "call it directly",
		`{}`:                                       "needs the name",
		`{"name":"depot_crates","count":1}`:        "inside arguments",
		`{"name":"depot_crates","arguments":"[]"}`: "must be a JSON object",
	} {
		contains(t, shown(bob.call("call_tool", args)), want, `"isError":true`)
	}
	if d.runs.Load() != 0 {
		t.Error("a hidden tool ran")
	}
	d.finish <- "shipped"
	id := ann.begin("call_tool", `{"name":"depot_ship"}`)
	ann.until(id, "shipped")
	g.awaitAudit(id, service.OK)
	contains(t, audited(g), "ship hidden, ship ok, ship task", "crates bad_arguments, crates bad_arguments")
}

func TestSearchFollowsReloadsInBothEras(t *testing.T) {
	t.Parallel()
	for _, era := range []string{oldEra, newEra} {
		d := newDepot()
		g := serve(t, "gateway: {naming: short}", d)
		c := g.connectStdio(era)
		contains(t, c.call("search_tools"), "unknown tool")
		g.write("gateway: {naming: short, search: true}")
		check(t, g.Reload(t.Context()))
		if era == oldEra { // in the other, the SDK may not be listening yet
			receive(t, c.changed)
		}
		same(t, g.agent().listed(), "search_tools call_tool")
		contains(t, c.try(t.Context(), "search_tools", `{"query":"signature"}`), `{"tools":[{"name":"depot_sign"`)
		same(t, c.try(t.Context(), "call_tool", `{"name":"depot_sign"}`), "Ada and Ada")
		d.finish <- "loaded"
		same(t, c.try(t.Context(), "call_tool", `{"name":"depot_load"}`), "loaded")
		if got := receive(t, c.progress); !strings.HasPrefix(got, "mine lifting") {
			t.Errorf("progress is %q", got)
		}
	}
}

func TestGatewaysOwnToolsAreAuditedAndRateLimited(t *testing.T) {
	t.Parallel()
	g := serve(t, `
gateway:
  naming: short
  search: true
  tools:
    policy: [{service: depot}, {action: reject}]
    rate_limits: [{service: fastmcp, task: search_tools, calls: 1, per: 1h}, {task: read_result, calls: 1, per: 1h}]
    result_guardrails: [{type: limit, limit: 2000, keep: true}]
`, newDepot())
	a := g.agent()
	contains(t, shown(a.call("search_tools", `{"query":"crates"}`)), "depot_crates")
	contains(t, shown(a.call("search_tools", `{"query":"crates"}`)), "Over the rate limit")
	read := fmt.Sprintf(`{"handle":%q}`, a.keep(`{"count":300}`))
	g.expect("POST /api/depot/read_result", read, 200, "next_offset")
	g.expect("POST /api/depot/read_result", read, 429, "rate_limited")
	same(t, audited(g), "crates ok, read_result ok, read_result rate_limited, search_tools ok, search_tools rate_limited")
}
