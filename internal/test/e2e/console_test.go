package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/tool"
)

func TestConsoleWithoutSignInIsForThisMachine(t *testing.T) {
	g := serve(t, "gateway: {public_url: 'https://tools.example'}")
	for _, path := range []string{"/", "/console/assets/main.js", "/console/overview", "/console/calls"} {
		g.expect("GET "+path, "", 200, "")
		g.expect("GET "+path, "", 403, "loopback_only", "X-Forwarded-For", "192.0.2.1")
		g.expect("GET "+path, "", 403, "loopback_only", "Host", "tools.example")
	}
	g.expect("GET /console/calls", "", 403, "cross_site", "Sec-Fetch-Site", "same-site")
	g.expect("GET /", "", 200, "<title>", "Sec-Fetch-Site", "cross-site") // a link to the console works
	g.expect("GET /console/assets/lib", "", 404, "")
	_, _, header := g.send(http.MethodGet, "/", "")
	contains(t, header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	g.expect("GET /", "", 304, "", "If-None-Match", header.Get("Etag"))
}

func TestConsoleShowsUsersOnlyTheirOwn(t *testing.T) {
	g := serve(t, `
name: hidden-worker
services: {gone: {command: hidden-program}, vault: {command: another-program}}
gateway:
  auth: {tokens: true, admins: [leads]}
  tools:
    policy:
      - {service: [vault, nornir], action: reject}
      - {tasks: [wipe], action: reject}
      - {tasks: [refund], action: approve, approvers: [leads]}
    guardrails: [{service: shop, field: note, type: contains, match: evil}]
`, shopApp(), testapp.Nornir())
	ann, lee := g.bearer("ann"), g.bearer("lee", "leads")
	g.expect("GET /", "", 200, "<title>")
	for _, name := range []string{"session", "overview", "tools", "tool", "calls", "jobs", "lock"} {
		g.expect("GET /console/"+name, "", 401, "unauthorized")
		g.expect("GET /console/"+name+"?access_token="+strings.TrimPrefix(lee[1], "Bearer "), "", 401, "unauthorized")
	}
	for _, name := range []string{"calls", "jobs", "lock"} {
		g.expect("GET /console/"+name, "", 403, "auth.admins", ann...)
	}
	seen := g.expect("GET /console/overview", "", 200, `{"name":"gone","kind":"mcp","state":"down","tools":0}`, ann...) +
		g.expect("GET /console/tools", "", 200, `"refund"`, ann...) +
		g.expect("GET /console/tools?q=wipe+ledger", "", 200, `"found":0`, ann...)
	for _, secret := range []string{"hidden-", "vault", "nornir", "wipe", "traffic"} {
		if strings.Contains(seen, secret) {
			t.Errorf("a user is shown %q in %s", secret, seen)
		}
	}
	g.expect("GET /console/tool?service=shop&task=wipe", "", 404, g.expect("GET /console/tool?service=shop&task=none", "", 404, "", ann...), ann...)
	contains(t, g.expect("GET /console/tool?service=shop&task=refund", "", 200, `"approvers":["leads"]`, ann...), `"match":["evil"]`)

	g.expect("POST /api/shop/wipe", "", 404, "", ann...)
	g.expect("GET /api/shop/find?id=1", "", 200, "", ann...)
	contains(t, g.expect("GET /console/calls", "", 200, `"outcome":"ok"`, lee...), `"outcome":"hidden"`, "policy at inventory.yaml:9", `"user":"ann"`)
	contains(t, g.expect("GET /console/overview", "", 200, "hidden-program", lee...), "hidden-worker", `"ok":1,"failed":0,"refused":1`)

	id := g.agent(ann...).begin("service_shop__task_refund", `{"id":1}`)
	contains(t, g.expect("GET /console/jobs", "", 200, id, lee...), `"status":"held"`, "policy at inventory.yaml:10")
}

func TestConsolePagesThroughManyTools(t *testing.T) {
	tools := make([]*tool.Tool, 5000)
	for i := range tools {
		hint := []tool.Option{tool.ReadOnly(), tool.Destructive()}[i%2]
		tools[i] = tool.Func(func(context.Context, struct{}) (int, error) { return i, nil }, "Count.", tool.Name(fmt.Sprint("count_", i)), hint)
	}
	g := serve(t, "name: hub", tool.NewApp("many", tools...))
	for query, want := range map[string]int{"": 100, "service=many&offset=4990": 10, "offset=99999": 0, "kind=destructive&offset=2450": 50} {
		page, _ := rawjson.Parse([]byte(g.expect("GET /console/tools?"+query, "", 200, "")))
		if rows, err := rawjson.Elements(page.Get("tools")); err != nil || len(rows) != want {
			t.Errorf("%q gave %d tools, want %d (%v)", query, len(rows), want, err)
		}
	}
	g.expect("GET /console/tools?q=count_4321", "", 200, `"tools":[{"service":"many","task":"count_4321"`)
}

func TestConsoleShowsWhatTheLockHolds(t *testing.T) {
	g := serve(t, "name: hub", testapp.Nornir())
	g.expect("GET /console/lock", "", 200, `{"held":0}`)
	locked := `{"version":1,"services":{"nornir":{"cli":{"name":"cli","description":"As it was."},"old":{"name":"old"}}}}`
	check(t, os.WriteFile(filepath.Join(filepath.Dir(g.path), "toolfab.lock"), []byte(locked), 0o600))
	g.await("service_nornir__task_cli", false)
	request := service.Request{Method: service.CallTool, Service: "nornir", Name: "cli", Args: []byte(`{"commands":["show clock"]}`)}
	id, err := g.Jobs().Submit(t.Context(), jobs.Order{Request: request, Held: true})
	check(t, err)
	if listed := g.expect("GET /console/jobs", "", 200, id); strings.Contains(listed, "toolfab.lock") {
		t.Errorf("the lock is named as the rule of a job that exists: %s", listed)
	}
	contains(t, g.expect("GET /console/lock", "", 200, `"held":2`), `"kind":"changed"`, `"kind":"new"`, `-  \"description\": \"As it was.\"`)
}
