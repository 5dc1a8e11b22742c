package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/service"
)

func code(text string) string { return string(rawjson.Marshal(map[string]string{"code": text})) }

func (a agent) script(text string) string {
	a.t.Helper()
	return (&service.Reply{Result: a.call("run_script", code(text))}).Text()
}

func TestScriptsCallsTakeTheChain(t *testing.T) {
	t.Parallel()
	g := serve(t, `
limits: {calls: 4}
gateway:
  naming: short
  scripts: true
  auth: {tokens: true}
  toolsets:
    narrow: {include: [{task: crates}]}
    plain: {scripts: false}
  tools:
    policy: [{task: load, action: reject}, {task: crates, when: 'has(args.count) && args.count == 13', action: reject, message: Unlucky.}]
    rate_limits: [{users: [bob], task: crates, calls: 1, per: 1h}]
    result_guardrails: [`+hidePasswords+`, {type: limit, limit: 2000, keep: true}]
`, newDepot())
	ann := g.agent(g.bearer("ann")...)
	ann.capabilities = "{}"
	same(t, shown(ann.call("run_script", `{"input":{"count":500,"note":"hunter2"},
		"code":"const all = await call_tool('depot_crates', input); console.log(all.length); return [...all[499].note]"}`).Object("structuredContent")),
		`{"result":["*","*","*"],"log":"500\n"}`)
	same(t, ann.script(`return (await Promise.all([...Array(20)].map(() => call_tool("depot_crates", {count: 1})))).length`), "20")
	same(t, ann.script(`return (await search_tools("crates", {format: "typescript", limit: 1})).tools[0].signature`),
		`call_tool("depot_crates", args: {count?: number; note?: string}): Promise<{id: number; note: string}[]>`)
	same(t, ann.script(`for (const name of ["run_script", "call_tool", "depot_load", "depot_shred"]) await call_tool(name).catch(e => console.log(e.message.slice(0, 34)))
		for (const count of [1, 2, 13]) await call_tool("depot_crates", {count, note: "inner"})`),
		`The script failed: line 2: ToolError: depot_crates: Unlucky.

Its calls, numbered in order. Those that ran are not undone, so leave them out of the next script:
1. run_script (line 1) did not run
2. call_tool (line 1) did not run
3. depot_load (line 1) did not run
4. depot_shred (line 1) did not run
5-6. depot_crates (line 2) ran
7. depot_crates (line 2) did not run

console.log:
run_script: a script cannot call i
call_tool: a script cannot call it
depot_load: unknown tool "depot_lo
depot_shred: unknown tool "depot_s
`)
	narrow, plain := ann, ann
	narrow.scope, plain.scope = "/mcp/narrow", "/mcp/plain"
	same(t, narrow.listed(), "depot_crates run_script read_result")
	contains(t, narrow.script(`await call_tool("depot_crates"); await call_tool("depot_ship")`), `unknown tool "depot_ship"`, "1. depot_crates (line 1) ran")
	contains(t, shown(plain.call("run_script", code(""))), "unknown tool")
	contains(t, g.agent(g.bearer("bob")...).script(`for (;;) await call_tool("depot_crates")`), "Over the rate limit")

	g.Close()
	var bobs []audit.Event
	for e, err := range audit.FilesOf(g.Inventory()).Events() {
		if check(t, err); e.User == "bob" {
			bobs = append(bobs, e)
		}
	}
	id := bobs[len(bobs)-1].ID
	var got []string
	for _, e := range bobs {
		got = append(got, fmt.Sprint(e.Tool, " ", e.Outcome, " ", e.Parent == id))
	}
	same(t, strings.Join(got, ", "), "crates ok true, crates rate_limited true, run_script tool_error false")
}

const scripting = "  scripts: true\n  toolsets: {some: {}, other: {}}\n"

func TestScriptThatWaitsIsATaskAndRunsOnce(t *testing.T) {
	t.Parallel()
	d := newDepot()
	join := hub(t, d)
	text := tasking("after: 1h", needsLee+", {service: depot, action: allow}, {action: reject}") + scripting
	first, second := join(text), join(text)
	token := first.bearer("ann")
	ann, elsewhere := first.agent(token...), second.agent(token...)
	ann.scope, elsewhere.scope = "/mcp/some", "/mcp/other"

	d.finish <- "shipped"
	id := ann.begin("run_script", code(`return [await call_tool("depot_ship"), await call_tool("depot_load"), await call_tool("depot_sign")].join()`))
	contains(t, shown(elsewhere.get(id)), "unknown task")
	elsewhere.scope = ann.scope
	d.finish <- "loaded"
	second.decide(elsewhere.approvalOf(id), "approve", http.StatusOK)
	elsewhere.update(id, elsewhere.until(id, "Who signs for password ***?").Object("inputRequests")[0].Name, "Ada")
	elsewhere.update(id, elsewhere.until(id, "Who else?").Object("inputRequests")[0].Name, "Bea")
	elsewhere.until(id, `"text":"shipped,loaded,Ada and Bea"`)
	first.awaitAudit(id, service.OK)

	cancelled := ann.begin("run_script", code(`await call_tool("depot_load", {count: 1})`))
	pending := ann.approvalOf(cancelled)
	elsewhere.cancel(cancelled)
	first.awaitAudit("", service.Cancelled)
	second.decide(pending, "approve", http.StatusConflict)

	stopped := ann.begin("run_script", code(`await call_tool("depot_crates"); await call_tool("depot_load", {count: 2})`))
	ann.approvalOf(stopped)
	first.Close()
	contains(t, shown(elsewhere.until(stopped, `"completed"`)), "1. depot_crates (line 1) ran", "2. depot_load (line 1) did not run")
	var called []string
	for e, err := range audit.About(stopped, audit.FilesOf(first.Inventory()).Events()) {
		if check(t, err); e.Parent != "" {
			called = append(called, e.Tool)
		}
	}
	same(t, strings.Join(called, " "), "crates load")
	if d.runs.Load() != 2 {
		t.Errorf("there were %d runs", d.runs.Load())
	}
}

func TestScriptsQuestionsReachItsCaller(t *testing.T) {
	t.Parallel()
	g := serve(t, "gateway: {naming: short, scripts: true}", newDepot())
	for _, era := range []string{oldEra, newEra} {
		contains(t, g.connect("/mcp", era).try(t.Context(), "run_script", code(`return call_tool("depot_sign")`)), "Ada and Ada")
	}
}

func TestScriptsShareTheGatewayFairly(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, "limits: {scripts: {at_once: 2}}"+tasking("after: 50ms", "")+scripting, d)
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	ann.begin("run_script", code(`await call_tool("depot_load")`))
	receive(t, d.started)
	ann.capabilities, bob.capabilities = "{}", "{}"
	contains(t, ann.script(""), "has not run", "limits.scripts.at_once")
	contains(t, bob.script(`await call_tool("depot_crates")`), "returned nothing", "1. depot_crates (line 1) ran")
	now, cancel := context.WithCancel(t.Context())
	cancel()
	g.Shutdown(now)
	receive(t, d.stopped)
}

func TestScriptMeetsItsTimeLimit(t *testing.T) {
	t.Parallel()
	g := serve(t, "limits: {scripts: {time: 100ms}}\ngateway: {scripts: true}", newDepot())
	contains(t, g.agent().script(`await new Promise(r => setTimeout(r, 1e9))`), "limits.scripts.time", "It made no calls.")
}

func TestALimitCountsAfterItsCallBecameATask(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, "limits: {scripts: {calls: 1}}"+strings.Replace(tasking("after: 10ms", ""), "tokens: true", "tokens: true, admins: [root]", 1)+scripting, d)
	root := g.bearer("root", "root")
	ann := g.agent(root...)
	id := ann.begin("run_script", code(`await call_tool("depot_load"); await call_tool("depot_crates")`))
	d.finish <- "loaded"
	ann.until(id, "limits.scripts.calls")
	g.sees("/metrics", `toolfab_limit_hits_total{limit="limits.scripts.calls"} 1`, root)
}
