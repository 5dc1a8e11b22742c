package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestMalformedRequestsGetTheSpecifiedError(t *testing.T) {
	g := serve(t, "limits: {request: 4KiB, depth: 10}")
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{``, 400, `-32700`},
		{`{"jsonrpc":"2.0","id":1,`, 400, `"id":null,"error":{"code":-32700`},
		{`[]`, 400, `-32600`},
		{`{"id":1,"method":"ping"}`, 400, `"id":1,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, 400, `-32600`},
		{`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`, 400, `-32600`},
		{`{"jsonrpc":"2.0","id":"a","method":"ping","params":[]}`, 400, `"id":"a","error":{"code":-32602`},
		{`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, 400, `initialize`},
		{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":{"a":{"b":1,"b":2}}}}`, 400, `duplicate`},
		{`{"jsonrpc":"2.0","id":1,"method":"x","params":{"a":` + strings.Repeat("[", 9) + strings.Repeat("]", 9) + `}}`, 400, `limits.depth`},
		{strings.Repeat(" ", 4097), 413, `limits.request`},
		{`{"jsonrpc":"2.0","method":"notifications/whatever"}`, 202, ``},
	} {
		if status, text, _ := g.send(http.MethodPost, "/mcp", c.body); status != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%.80s: got %d %s, want %d %s", c.body, status, text, c.status, c.want)
		}
	}
	contains(t, g.post("/mcp", "tools/call", "service_fastmcp__task_get_tool", ""), "Did you mean: service_fastmcp__task_get_tools")
	contains(t, g.post("/mcp", "tools/call", "a", "", "Mcp-Name", "b"), "-32020")
	contains(t, g.post("/mcp", "tools/list", "", `"cursor":"stale",`), "-32602")
	contains(t, g.post("/mcp/nowhere", "tools/list", "", ""), "no service")
}

func TestForeignHostsAndPagesAreRefused(t *testing.T) {
	g := serve(t, `gateway: {public_url: "https://tools.example", origins: ["https://app.example"]}`)
	for _, c := range []struct {
		header, value string
		refused       bool
	}{
		{"Host", "evil.example", true},
		{"Host", "localhost.evil.example", true},
		{"Origin", "https://evil.example", true},
		{"Origin", "http://localhost:1", true},
		{"Origin", "null", true},
		{"Host", "LOCALHOST:80", false},
		{"Host", "[::1]:80", false},
		{"Host", "tools.example", false},
		{"Origin", "https://app.example", false},
		{"Origin", g.url, false},
	} {
		if text := g.post("/mcp", "tools/list", "", "", c.header, c.value); strings.Contains(text, `"tools":[`) == c.refused {
			t.Errorf("%s: %s got %.100s", c.header, c.value, text)
		}
	}
	if status, _, _ := g.send(http.MethodPost, "/mcp", "{}", "Content-Type", "text/plain"); status != http.StatusUnsupportedMediaType {
		t.Errorf("a form's content type got %d", status)
	}
}

func TestResultAndToolLimitsAreNamed(t *testing.T) {
	for _, entry := range []string{overStdio(oldEra, ""), overHTTP(t, oldEra), overHTTP(t, newEra)} {
		c := serve(t, "limits: {result: 100KiB}\nservices: {up: "+entry+"}").connect("/mcp/up", newEra)
		contains(t, c.try(t.Context(), "echo", fmt.Sprintf(`{"a":%q}`, strings.Repeat("x", 200<<10))), "limits.result")
		contains(t, c.try(t.Context(), "echo", fmt.Sprintf(`{"a":%q}`, strings.Repeat("x", 40<<10))), "xxxx")
	}
	g := serve(t, "limits: {tools: 8}\nservices: {up: "+overHTTP(t, newEra)+"}")
	contains(t, g.post("/mcp/fastmcp", "tools/call", "get_status", ""), "limits.tools")
}

func TestSessionThatMadeRoomComesBack(t *testing.T) {
	g := serve(t, "limits: {sessions: 2}")
	ping := func(path, session string) int {
		status, _, _ := g.send(http.MethodPost, path, `{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Mcp-Session-Id", session)
		return status
	}
	first, second := g.initialize("/mcp"), g.initialize("/mcp")
	ping("/mcp", first)
	third := g.initialize("/mcp")
	if got := fmt.Sprint(ping("/mcp", first), ping("/mcp", second), ping("/mcp", third), ping("/mcp/fastmcp", third)); got != "200 200 200 404" {
		t.Errorf("got %s", got)
	}
}

func TestOpenRequestsAreBounded(t *testing.T) {
	g := serve(t, "limits: {calls: 1}\nservices: {up: "+overStdio(newEra, "")+"}")
	g.connect("/mcp/up", oldEra).begin(t.Context(), "wait")
	contains(t, g.post("/mcp", "tools/list", "", ""), "limits.calls")
}

func TestLargeRequestsShareABudget(t *testing.T) {
	g := serve(t, "limits: {request: 100KiB}\nservices: {up: "+overStdio(newEra, "")+"}")
	c := g.connect("/mcp/up", newEra)
	large := fmt.Sprintf(`{"a":%q}`, strings.Repeat("x", 99<<10))
	answers := make(chan string, 12) // one caller's share of 16
	for range cap(answers) {
		go func() { answers <- c.try(t.Context(), "wait", large) }()
		receive(t, c.progress)
	}
	contains(t, g.post("/mcp/up", "tools/call", "count", `"arguments":`+large+","), "-31001", "limits.request")
	if status, text, _ := g.send(http.MethodPost, "/api/up/count", large); status != http.StatusServiceUnavailable {
		t.Errorf("REST gave %d %s", status, text)
	}
	c.want("release", "done")
	for range cap(answers) {
		contains(t, receive(t, answers), "released")
	}
	contains(t, c.try(t.Context(), "count", large), "1")
}

func TestHiddenServiceIsNotSaidToBeDown(t *testing.T) {
	g := serve(t, "services: {gone: {command: no-such-program}}\ngateway: {tools: {policy: [{service: gone, action: reject}]}}")
	contains(t, g.post("/mcp", "tools/call", "service_gone__task_x", ""), "unknown tool")
}

func TestHiddenServiceLooksLikeNone(t *testing.T) {
	up := overHTTP(t, newEra)
	g := serve(t, fmt.Sprintf("services: {hidden: %s, part: %[1]s}\ngateway: {tools: {policy: [{service: part, task: echo}, {action: reject}]}}", up))
	if hidden, none := g.post("/mcp/hidden", "tools/list", "", ""), g.post("/mcp/absent", "tools/list", "", ""); hidden != strings.Replace(none, "absent", "hidden", 1) {
		t.Errorf("got %s, unlike %s", hidden, none)
	}
	contains(t, g.post("/mcp/part", "tools/list", "", ""), `"echo"`)
}
