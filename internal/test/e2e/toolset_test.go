package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

func (a agent) at(toolset string) agent {
	a.scope = "/mcp/" + toolset
	return a
}

func lacks(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("found %s in %.600s", part, got)
		}
	}
}

func TestAToolsetNarrowsAndNeverGrants(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, `
services: {up: `+overHTTP(t, newEra)+`}
gateway:
  auth: {tokens: true}
  toolsets:
    look:
      include: [{hints: [read_only]}, {tags: [paper]}, {task: shred}]
      naming: short
      instructions: Only look.
    find:
      include: [{service: depot}, {service: fastmcp}]
      exclude: [{tasks: [load, "s*"]}]
      naming: short
      search: true
    tight: {include: {service: depot, task: stocktake}, max_name: 20}
    rest: {exclude: {service: depot}, naming: short}
  tools:
    overrides:
      - {service: depot, task: crates, name: boxes, hints: {read_only: true}}
      - {service: depot, task: sign, tags: [paper]}
    policy: [{task: crates, users: [bob], action: reject}, {service: up, users: [bob], action: reject}]
`, d)
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	list := func(a agent) string { return shown(a.request("tools/list", "cursor", "", "")) }
	same(t, bob.at("look").listed(), "depot_sign")
	contains(t, ann.at("look").listed(), "depot_sign depot_boxes")
	lacks(t, list(ann.at("look"))+list(ann.at("rest")), "fastmcp", "depot_load", "shred")
	contains(t, ann.at("rest").listed(), "up_echo")
	if name := ann.at("tight").listed(); len(name) != 20 || !strings.HasPrefix(name, "service_dep") {
		t.Errorf("the name is %q", name)
	}
	contains(t, shown(ann.at("look").request("server/discover", "x", "", "")), `"instructions":"Only look."`)
	contains(t, shown(ann.at("rest").request("server/discover", "x", "", "")), "Call echo first.")
	lacks(t, shown(ann.at("find").request("server/discover", "x", "", "")), "Call echo first.")

	contains(t, shown(ann.at("look").call("depot_boxes", `{"count":1,"note":"tea"}`)), "tea")
	contains(t, shown(bob.at("look").call("depot_boxes", `{}`)), "unknown tool")
	find := ann.at("find")
	same(t, find.listed(), "search_tools call_tool")
	contains(t, shown(find.call("call_tool", `{"name":"depot_boxes","arguments":{"count":1,"note":"tea"}}`)), "tea")
	for _, name := range []string{"depot_load", "service_depot__task_load", "load", "depot_shred", "up_echo"} {
		contains(t, shown(find.call(name, `{}`)), "unknown tool")
		contains(t, shown(find.call("call_tool", fmt.Sprintf(`{"name":%q}`, name))), "unknown tool")
	}
	lacks(t, shown(find.call("depot_loa", `{}`)), "depot_load")
	lacks(t, shown(find.call("search_tools", `{"query":"load a truck, echo"}`)), "depot_load", "up_echo")
	for _, name := range []string{"get_tools", "get_status", "discover"} {
		got := shown(find.call("fastmcp_"+name, `{}`))
		contains(t, got, "depot")
		lacks(t, got, "load", "echo", `"up"`)
	}
	lacks(t, shown(find.call("fastmcp_get_prompts", `{}`)), "greet", "rpcError")
	if d.runs.Load() != 0 {
		t.Error("a tool outside the toolset ran")
	}

	g.expect("POST /api/toolset%2Flook/depot_boxes", "{}", http.StatusNotFound, "", ann.headers...)
	g.expect("POST /mcp/toolset%2Flook", "{}", http.StatusNotFound, "", ann.headers...)
	g.expect("GET /console/session", "", http.StatusOK, `"toolsets":["find","look","rest","tight"]`, ann.headers...)
	g.expect("GET /console/session", "", http.StatusOK, `"toolsets":["find","look","tight"]`, bob.headers...)
}

func TestAToolsetHoldsOnlyItsPromptsAndResources(t *testing.T) {
	t.Parallel()
	g := serve(t, `
services: {up: `+overHTTP(t, newEra)+`, other: `+overHTTP(t, newEra)+`}
gateway:
  naming: short
  toolsets:
    tool: {include: {service: up, task: echo}}
    items: {include: {service: up, tasks: [greet, "test://items/*"]}, exclude: {task: "test://items/secret"}}
`)
	read := func(toolset, uri string) string {
		return shown(g.agent().at(toolset).request("resources/read", "uri", uri, ""))
	}
	for _, uri := range []string{"test://items/1", "toolfab://up/test://items/1"} {
		contains(t, read("items", uri), "text of test://items/1")
		contains(t, read("tool", uri), "unknown resource")
	}
	for _, uri := range []string{
		"test://notes", "toolfab://up/test://notes", "toolfab://other/test://items/1",
		"test://items/secret", "test://items/%73ecret", "test://items/secret?x", "test://items/x/../secret",
	} {
		contains(t, read("items", uri), "unknown resource")
	}
	contains(t, g.post("/mcp/items", "prompts/get", "up_greet", ""), "Greet")
	contains(t, g.post("/mcp/tool", "prompts/get", "up_greet", ""), "unknown prompt")
	for _, ref := range []string{`"type":"ref/prompt","name":"up_greet"`, `"type":"ref/resource","uri":"test://items/{id}"`} {
		params := `"ref":{` + ref + `},"argument":{"name":"id","value":""},`
		contains(t, g.post("/mcp/items", "completion/complete", "", params), `"values":["`)
		contains(t, g.post("/mcp/tool", "completion/complete", "", params), "unknown")
	}
	for _, method := range []string{"prompts/list", "resources/list", "resources/templates/list"} {
		contains(t, g.post("/mcp/tool", method, "", ""), "[]")
	}
}

func TestTasksAndKeptResultsStayInTheirToolset(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, keeping("")+"  toolsets: {all: {include: {service: depot}}, few: {include: {task: sign}}}", d)
	ann := g.agent(g.bearer("ann")...)
	all, few := ann.at("all"), ann.at("few")
	handle := all.keep(`{"count":300}`)
	contains(t, shown(all.read(handle, "")), `"text"`, "next_offset")
	contains(t, shown(few.read(handle, "")), "unknown handle")

	id := all.begin("depot_ship", "{}")
	for _, got := range []string{shown(few.get(id)), few.cancel(id), few.update(id, "key", "Ada")} {
		contains(t, got, "unknown task")
	}
	d.finish <- "shipped"
	all.until(id, "shipped")
}

func TestToolsetsFollowReloads(t *testing.T) {
	t.Parallel()
	for _, era := range []string{oldEra, newEra} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			server, unsubscribed := notesServer()
			text := "services: {up: " + entryOf(t, testserver.Handler(server, false)) + "}\ngateway:\n  naming: short\n"
			g := serve(t, text+"  toolsets: {mine: {include: {service: up}}}", newDepot())
			c, a := g.connect("/mcp/mine", era), g.agent().at("mine")
			lines := a.subscribe(era)
			for heard := false; !heard; {
				check(t, server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: notesURI}))
				select {
				case line := <-lines:
					heard = strings.Contains(line, "resources/updated")
				case <-time.After(20 * time.Millisecond):
				}
			}
			g.write(text + "  toolsets: {mine: {include: {task: crates}}}")
			check(t, g.Reload(t.Context()))
			receive(t, unsubscribed)
			same(t, a.listed(), "depot_crates")
			// The SDK may open its stream of notices only after that change, so make more.
			for i, told := 0, false; !told; i++ {
				select {
				case <-c.changed:
					told = true
				case <-time.After(waitTimeout / 100):
					if i == 100 {
						t.Fatal("no change to the toolset was announced")
					}
					g.write(text + "  toolsets: {mine: {include: " + []string{"{service: up}", "{task: crates}"}[i%2] + "}}")
					check(t, g.Reload(t.Context()))
				}
			}

			g.write(text)
			check(t, g.Reload(t.Context()))
			g.expect("POST /mcp/mine", "{}", http.StatusNotFound, "")
		})
	}
}

func TestAWorkerCannotTakeAToolsetsURL(t *testing.T) {
	t.Parallel()
	g, _ := serveWithWorker(t, "gateway: {naming: short, toolsets: {up: {include: {service: up, task: echo}}}}", "services: {up: "+overHTTP(t, newEra)+"}")
	same(t, g.agent().at("up").listed(), "up_echo")
	contains(t, g.agent().listed(), "up_echo", "up_wait")
}
